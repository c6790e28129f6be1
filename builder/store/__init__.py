"""The database and stored files; the only code that writes them."""
