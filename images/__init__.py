"""All that goes into containers. It runs on the target's Python, and may not import builder."""
