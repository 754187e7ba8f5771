"""The adapter of `loopx.delivery`."""
