"""LoopX's contracts."""
