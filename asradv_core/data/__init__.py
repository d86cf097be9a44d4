"""Datasets as people have them."""
