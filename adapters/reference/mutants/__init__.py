"""Faults to plant in the reference store: at least one for each rule of each model."""

from collections.abc import Sequence

from aftercrash import Mutant, Rule


def mutant(
    name: str,
    breaks: Rule,
    *edits: tuple[str, str, str],
    faults: Sequence[str] = (),
    backends: Sequence[str] = (),
) -> Mutant:
    """The search gets the clock and only the faults that it needs, which keeps it quick and its trace plain."""
    return Mutant(name, edits, breaks.name, backends, ("lease-expiry", *faults))
