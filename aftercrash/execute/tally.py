"""What a unit of work did. Tallies add up, in any order, to the same total."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from hashlib import blake2b
from typing import Any

from aftercrash.traces.failure import Sighting


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    fired: Counter[str] = field(default_factory=Counter)
    unfired: Counter[str] = field(default_factory=Counter)
    marks: Counter[str] = field(default_factory=Counter)
    """The rules and `sometimes` properties that the real target was seen to meet."""
    gates: Counter[str] = field(default_factory=Counter)
    points: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """Faults that fired, by verb, fault and class of point."""
    crash_states: set[bytes] = field(default_factory=set)
    outcomes: set[bytes] = field(default_factory=set)
    writers: set[str] = field(default_factory=set)
    """The verbs that were seen to change the readback."""
    witnessed: set[str] = field(default_factory=set)
    undone: set[tuple[str, int]] = field(default_factory=set)
    """Each start and depth at which the exhaustive search left something out."""
    sightings: list[Sighting] = field(default_factory=list)
    observed: dict[Any, Any] = field(default_factory=dict)
    """The last reply and readback of each fault-free trace of the plan, when they are asked for."""
    failed: dict[Hashable, Sighting] = field(default_factory=dict)
    """Then too, a sighting for each route that failed."""

    def add(self, other: Tally) -> None:
        for name in (each.name for each in fields(self)):
            if name != "sightings":
                getattr(self, name).update(getattr(other, name))
        for sighting in other.sightings:
            self.sight(sighting)

    def sight(self, sighting: Sighting) -> bool:
        """Keep the shortest sighting of each kind. Returns whether this is the first."""
        same = [each for each in self.sightings if each.kind() == sighting.kind()]
        others = [each for each in self.sightings if each not in same]
        self.sightings = [*others, min([*same, sighting], key=order)]
        return not same


def order(sighting: Sighting) -> tuple[int, int, int, str]:
    """The simplest first."""
    text = repr(sighting.trace)
    return sighting.length(), len(sighting.faults), len(text), text


def digest(*parts: Any) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=8).digest()
