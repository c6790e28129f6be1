"""Remote workers: the broker, the coordinator's routes, and the worker itself."""
