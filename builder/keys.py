"""Short, stable names for values, used to name cached things and images."""

import hashlib
import json


def key_of(*parts: object) -> str:
    """Hash JSON-like values into 20 hex digits."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]
