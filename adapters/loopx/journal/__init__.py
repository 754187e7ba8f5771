"""The adapter of `loopx.journal`."""
