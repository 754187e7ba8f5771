"""A project's settings and scenarios."""
