"""The source guard: static checks on how Python code writes and reads wrapped records."""
