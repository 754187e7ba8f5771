"""The adapter of `loopx.successor`."""
