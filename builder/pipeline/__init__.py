"""Turns a job into an outcome: plan a lock, build it, and test the wheel. Start at job.py."""
