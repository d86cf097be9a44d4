"""Normalisers, vocabularies, error counts, goals and the verdict."""
