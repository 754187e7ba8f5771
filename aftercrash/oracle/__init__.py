"""Judges with a model, and explores a model alone."""
