"""Unattended building: the watcher, the daemon and the sweep."""
