"""One scenario on one backend and release, with the options of its search."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from packaging.version import Version

from aftercrash.api.contract import Model
from aftercrash.api.scenario import EFFORT, Effort, Scenario, Subject
from aftercrash.project import catalog
from aftercrash.targets import Installed


@dataclass(frozen=True)
class Search:
    profile: str = "quick"
    kinds: tuple[str, ...] = ("exhaustive", "random")
    faults: tuple[str, ...] | None = None
    """None means the scenario's own."""
    seed: int = 1
    budget: float | None = None
    shard: tuple[int, int] = (1, 1)
    observe: bool = False


@dataclass(frozen=True)
class Job:
    """It names its scenario and does not hold it, so that it can be sent to another process."""

    source: catalog.Source
    backend: str
    installed: Installed
    search: Search = Search()
    dsn: str | None = field(default=None, repr=False)
    judged_as: str | None = None
    """The release whose rules apply, if not the target's own."""

    @property
    def scenario(self) -> Scenario:
        return catalog.load(self.source)

    @property
    def model(self) -> Model[Any]:
        return self.scenario.model_for(
            Subject(Version(self.judged_as or self.installed.version), self.backend)
        )

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(self.scenario.faults) if self.search.faults is None else self.search.faults

    @property
    def effort(self) -> Effort:
        given, profile = self.scenario.effort, self.search.profile
        return given.get(f"{profile} {self.backend}") or given.get(profile) or EFFORT[profile]
