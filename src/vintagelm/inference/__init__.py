"""Snapshots: writing them, loading them and sampling from them."""
