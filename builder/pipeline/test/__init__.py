"""Tests a wheel before it is published: the import test, and any test command."""
