"""The settlement of a Turn's effects."""
