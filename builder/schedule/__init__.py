"""What to build next, and who builds it."""
