"""The adapter of `loopx.delegation`."""
