"""The adapter of `loopx.fence`."""
