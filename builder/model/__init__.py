"""The nouns that every layer shares. All of them are immutable and serialise to JSON."""
