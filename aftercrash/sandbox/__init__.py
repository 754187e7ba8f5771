"""The real processes, files and connections of one target."""
