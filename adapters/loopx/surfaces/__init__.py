"""What the adapters for the work after a settlement share."""
