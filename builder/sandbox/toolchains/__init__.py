"""Native tools that stand in for emulated ones, a module for each."""
