"""Watches, copies and restores a target's files."""
