"""Runs the jobs of the queue, and stores and publishes their results."""
