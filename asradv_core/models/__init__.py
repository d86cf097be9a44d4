"""What the core asks of a model, with one file for each family of decoder."""
