"""One scenario on one backend and release, with the options of its search."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from packaging.version import Version

from aftercrash.api.contract import Model
from aftercrash.api.scenario import Scenario, Subject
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
    """Keep the reply and readback of each planned step, for a comparison."""
    records: bool = True
    """Replay the recorded counterexamples first, and let the open ones make findings known."""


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
    given: Scenario | None = field(default=None, repr=False, compare=False)
    """The scenario itself, for a job that stays in the process that made it."""

    @property
    def scenario(self) -> Scenario:
        return self.given or catalog.load(self.source)

    @property
    def model(self) -> Model[Any]:
        return self.scenario.model_for(
            Subject(Version(self.judged_as or self.installed.version), self.backend)
        )

    def unsupported(self) -> str | None:
        """Why it can't be run, if it can't."""
        if self.backend not in self.scenario.backends:
            return f"{self.source.name} runs on {', '.join(self.scenario.backends)} only"
        return self.scenario.unsupported(Subject(Version(self.installed.version), self.backend))

    @property
    def faults(self) -> tuple[str, ...]:
        return tuple(self.scenario.faults) if self.search.faults is None else self.search.faults
