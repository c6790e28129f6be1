"""From a job to a lock: the sdist, its recipe, its build requirements and its crates."""
