"""The adapter of `loopx.monitor`."""
