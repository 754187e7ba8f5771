"""The interfaces that a user implements."""
