"""What the benchmarks share: rows, interleaved timing, and jobs."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from aftercrash import targets
from aftercrash.execute.counts import Counts
from aftercrash.execute.job import Job, Search
from aftercrash.project import catalog
from aftercrash.run.searching import arrange, perform, prepare, survey
from aftercrash.run.workers import Task, Worker, say
from aftercrash.search.trials import LARGEST_UNIT, Trial, in_units

SUITES = str(Path(__file__).with_name("suites.py"))


class Row(NamedTuple):
    name: str
    ours: str
    baseline: str = ""
    ratio: float | None = None

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}×"
        return f"| {self.name} | {self.ours} | {self.baseline} | {ratio} |"


def rates(*works: Callable[[], float], rounds: int = 3) -> list[float]:
    """For each work, the median of its count for each second. They take turns, so noise hits all alike."""
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(rounds):
        for work, found in zip(works, samples, strict=True):
            started = time.perf_counter()
            count = work()
            found.append(count / (time.perf_counter() - started))
    return [median(found) for found in samples]


def job(name: str, backend: str, **search: Any) -> Job:
    """A job for a scenario of suites.py, or for a bundled one."""
    source = catalog.Source(name, SUITES if name.startswith("bench.") else "")
    installed = targets.install(catalog.load(source).adapter.target, None, say)
    return Job(source, backend, installed, Search(**search))


def trials_of(worker: Worker, work: Job, tier: str) -> list[Trial]:
    """Run a job's survey, and return what it then plans for one tier."""
    planned = worker.do(Task(work, prepare))
    kinds = [kind for unit in planned.units for kind in worker.do(Task(work, survey, (unit,)))[1]]
    units = worker.do(Task(work, arrange, (planned, kinds))).units
    return [trial for unit in units for trial in unit.trials if trial.tier == tier]


def crashed(worker: Worker, work: Job, trials: list[Trial]) -> Counts:
    """Run trials, with their refusals, recordings and sampled kills."""
    counts = Counts()
    for unit in in_units([(trial, trial.calls) for trial in trials], LARGEST_UNIT):
        counts.add(worker.do(Task(work, perform, (unit,))))
    return counts
