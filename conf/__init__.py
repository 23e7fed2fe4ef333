"""Hydra configs, read as pkg://vintagelm.conf."""
