"""Absurd's tasks."""
