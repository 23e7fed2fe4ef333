"""Shards to a run directory."""
