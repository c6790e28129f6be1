"""Reproducible ARM wheels from sdists."""

__version__ = "0.2.0"
