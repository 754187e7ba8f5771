"""What every LoopX adapter needs."""
