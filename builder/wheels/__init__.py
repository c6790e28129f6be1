"""Read, audit and compare wheels."""
