"""The contracts of a run store, which name no system."""
