"""All SQL, and the files that a data directory keeps."""
