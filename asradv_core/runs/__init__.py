"""What attacks give, in memory and on disk."""
