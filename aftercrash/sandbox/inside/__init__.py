"""Scripts that run beside the target. They need only the standard library."""
