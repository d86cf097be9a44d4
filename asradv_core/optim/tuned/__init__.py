"""The recipes of our own attacks."""
