"""Measuring a model apart from its training loss."""
