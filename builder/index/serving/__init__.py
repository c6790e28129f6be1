"""The HTTP server: the routes of both trees, for installers and for people."""
