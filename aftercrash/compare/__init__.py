"""Compares two targets on the same traces."""
