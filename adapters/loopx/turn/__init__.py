"""The adapter of `loopx.turn`."""
