"""Runs a trace on the real target."""
