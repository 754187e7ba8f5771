"""Whole Turns."""
