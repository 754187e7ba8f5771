"""Traces, their failures, and the files that hold them."""
