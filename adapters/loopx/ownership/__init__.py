"""The adapter of `loopx.ownership`."""
