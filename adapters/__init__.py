"""One folder for each real system: its drivers, readers and mutants."""
