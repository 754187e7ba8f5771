"""Turns a failure into a finding: reduced, repeated, and matched with the records."""
