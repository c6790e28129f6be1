"""The entry points. Each container runs the `main` of one of these, or of a probe."""
