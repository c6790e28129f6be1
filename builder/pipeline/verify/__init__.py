"""Builds a published wheel again from its lock, and compares."""
