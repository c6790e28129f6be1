"""From a lock to a wheel: the attempts, their native tools, normalising and bundling."""
