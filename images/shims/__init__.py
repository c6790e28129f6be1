"""Shell scripts that take the place of the compilers, to add flags or to run them natively."""
