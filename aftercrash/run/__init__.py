"""Spreads a search over workers, and gives its verdict."""
