"""The adapter of `loopx.settlement`."""
