"""The static index, its pages and its server."""
