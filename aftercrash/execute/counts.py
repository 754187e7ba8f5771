"""What a unit of work did. Counts add up, in any order, to the same total."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from typing import Any

from aftercrash.traces.failure import Fired, Sighting


@dataclass
class Counts:
    traces: int = 0
    traces_cut_short: int = 0
    """The traces that ended early, at a failure."""
    steps: int = 0
    real_kills: int = 0
    restarts: int = 0
    images: int = 0
    """Those that were judged, and those that SQLite recovers to the same content as one that was."""
    images_checked: int = 0
    images_not_checked: int = 0
    """The sampled kills that left another store than their image, or missed their point."""
    readbacks_changed: int = 0
    changes_read_from_store: int = 0
    changes_read_from_memo: int = 0
    hangs: int = 0
    stalls: int = 0
    """The failing steps that waited out a time-out."""
    units_cut_short: int = 0
    fired: Counter[Fired] = field(default_factory=Counter)
    unfired: Counter[str] = field(default_factory=Counter)
    marks: Counter[str] = field(default_factory=Counter)
    """The rules and `sometimes` properties that the real target was seen to meet."""
    done: Counter[str] = field(default_factory=Counter)
    """By tier, the trials that were run and judged."""
    gates: Counter[str] = field(default_factory=Counter)
    crash_states: set[bytes] = field(default_factory=set)
    outcomes: set[bytes] = field(default_factory=set)
    writers: set[str] = field(default_factory=set)
    """The verbs that were seen to change the readback."""
    witnessed: set[str] = field(default_factory=set)
    undone: set[tuple[str, int]] = field(default_factory=set)
    """Each start and depth at which the `depth` tier left something out."""
    sightings: dict[Hashable, Sighting] = field(default_factory=dict)
    """The simplest of each kind."""
    observed: dict[Any, Any] = field(default_factory=dict)
    """The last reply and readback of each fault-free trace of the plan, when they are asked for."""
    failed: dict[Hashable, Sighting] = field(default_factory=dict)
    """A sighting for each route that failed, where another target may be asked about it."""

    def add(self, other: Counts) -> None:
        for name in (each.name for each in fields(self) if each.name != "sightings"):
            ours, theirs = getattr(self, name), getattr(other, name)
            if isinstance(ours, int):
                setattr(self, name, ours + theirs)
            else:
                ours.update(theirs)
        for sighting in other.sightings.values():
            self.sight(sighting)

    def sight(self, sighting: Sighting) -> bool:
        """Keep a sighting if it is the simplest of its kind. Returns whether it is the first."""
        earlier = self.sightings.get(sighting.kind())
        self.sightings[sighting.kind()] = min(earlier or sighting, sighting, key=Sighting.size)
        return earlier is None

    def times_fired(self, kind: str) -> int:
        return sum(count for fault, count in self.fired.items() if fault.kind == kind)

    def is_stalled(self) -> bool:
        """Whether each further case could cost a time-out. One slow step may be the machine's doing."""
        return self.hangs > 0 or self.stalls > 1
