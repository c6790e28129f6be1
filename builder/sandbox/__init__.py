"""Images and containers; the only code that imports docker."""
