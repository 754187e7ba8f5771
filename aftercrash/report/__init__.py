"""The report, and the ways to draw it."""
