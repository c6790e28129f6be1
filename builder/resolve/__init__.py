"""Choose releases and files for a target."""
