"""Constraining a corpus to a small lexicon: documents in, documents out."""
