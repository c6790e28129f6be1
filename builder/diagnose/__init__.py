"""Reads build logs: what went wrong, and what might fix it."""
