"""Faults to plant in the reference store: at least one for each rule of each model."""
