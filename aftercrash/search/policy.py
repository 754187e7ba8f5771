"""What a profile means for a search. Nothing past this file looks at a profile's name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from aftercrash.api.scenario import PROFILES
from aftercrash.execute.job import Job
from aftercrash.sandbox.memory import Memory

MOST_CALLS_A_SECOND = 1000
"""No target is quicker, so a search that is limited by time needs no more work than this planned."""


class Profile(NamedTuple):
    seconds: int
    """Its limit for a scenario that gives no number of calls."""
    explored: int
    """Steps of the model alone in which witnesses are looked for, or more while some rule has none."""
    variants: int
    """Witnesses beyond those of the `rules` tier."""
    long_run: int
    """Writing steps in a row, for what a store does only once it has grown."""
    walks: int
    walk_length: int


SIZES = {
    "quick": Profile(30, 15_000, 150, 24, 12, 16),
    "ci": Profile(300, 50_000, 800, 60, 60, 24),
    "deep": Profile(3600, 250_000, 5000, 200, 600, 40),
}


@dataclass(frozen=True)
class Policy:
    size: Profile
    calls: int
    seconds: float | None
    """When the search stops, if it is not done."""
    depths: Mapping[str, int]
    """For each start. It is empty if the systematic search is off."""
    random: bool
    skims: bool
    """Its survey watches only one of the steps that look alike from outside."""

    @property
    def systematic(self) -> bool:
        return bool(self.depths)

    @property
    def walk_length(self) -> int:
        """Few calls go on a short walk, and not on the start of a long one."""
        return max(2, min(self.size.walk_length, self.calls // 40))

    @classmethod
    def of(cls, job: Job) -> Policy:
        profile, budget = job.search.profile, job.search.budget
        size, calls = SIZES[profile], job.scenario.calls.get(profile)
        starts = job.scenario.starts if "exhaustive" in job.search.kinds else ()
        usual_seconds = None if calls else size.seconds
        return cls(
            size=size,
            calls=calls or size.seconds * MOST_CALLS_A_SECOND,
            seconds=usual_seconds if budget is None else budget,
            depths={start.name: start.depth[PROFILES.index(profile)] for start in starts},
            random="random" in job.search.kinds,
            skims=profile == PROFILES[0] and bool(calls) and Memory.of(job.scenario.adapter).allows_snapshots,
        )
