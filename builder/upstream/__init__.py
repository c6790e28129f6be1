"""Package indexes, the Debian archive and the verified download cache."""
