"""What a profile means for a search. Nothing past this file looks at a profile's name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from aftercrash.api.scenario import EFFORT, PROFILES, Effort
from aftercrash.execute.job import Job


@dataclass(frozen=True)
class Policy:
    effort: Effort
    depths: Mapping[str, int]
    """The depth of the exhaustive search from each start. It is empty if that search is off."""
    random: bool
    every_image: bool
    """Judge each distinct image of a step, and not one of each class."""
    every_point: bool
    """Cut the connection and fail the disk at each point of a step, and not at a sample."""
    every_step: bool
    """Give faults to steps that write nothing too, and race each step that writes."""
    every_recovery: bool
    """Run the whole recovery of each image, and crash it again from one image of each class."""

    @classmethod
    def of(cls, job: Job) -> Policy:
        profile, given = job.search.profile, job.scenario.effort
        effort = given.get(f"{profile} {job.backend}") or given.get(profile) or EFFORT[profile]
        starts = job.scenario.starts if "exhaustive" in job.search.kinds else ()
        deep = profile == "deep"
        return cls(
            effort=effort,
            depths={start.name: start.depth[PROFILES.index(profile)] for start in starts},
            random="random" in job.search.kinds,
            every_image=profile != "quick" and effort.images is None,
            every_point=deep,
            every_step=deep,
            every_recovery=deep,
        )
