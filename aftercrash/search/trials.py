"""The pieces of a search: a trial is one thing to try, and a unit is what one worker does at a time."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple, TypeVar

from aftercrash.search.cases import Case
from aftercrash.traces.trace import Step

T = TypeVar("T")
TIERS = ("records", "rules", "crashes", "recovery", "races", "pairs", "depth")
RECORDS, RULES, CRASHES, RECOVERY, RACES, PAIRS, DEPTH = TIERS

FIRST_STAGE, GROWTH, LARGEST_STAGE = 128, 4, 8192
"""In calls. Work is put in stages, so that a search that is cut short has tried a little of everything."""
USUAL_UNIT, LARGEST_UNIT = 256, 1024
"""Each unit costs a restart, and long ones leave workers idle at the end."""


class Hold(NamedTuple):
    """Where in its step a point lies."""

    stretch: int
    """Numbers the run of points over which the step takes no lock."""
    position: int


class Trial(NamedTuple):
    tier: str
    """It counts towards this tier, if it names one."""
    case: Case
    steps: tuple[Step, ...]
    """The case's own step, with its fault, and those that follow it."""
    calls: int = 1
    """About what it costs, once its case has been reached."""
    by_image: bool = False
    """An image stands for its first fault."""
    crashes_last: bool = False
    """Its last step is crashed at each point."""
    hold: Hold | None = None
    """Set in a race with one hold."""

    @classmethod
    def plain(cls, tier: str, case: Case) -> Trial:
        return cls(tier, case, (Step(case.action),))


class Unit(NamedTuple):
    seed: int = 0
    trials: tuple[Trial, ...] = ()
    walks: tuple[str, ...] = ()
    """For each walk of the Hypothesis machine, the fault that it must meet at a point, or ""."""
    verbs: tuple[str, ...] = ()
    """Those that get a rule of their own in the machine."""
    starts: tuple[int, ...] = ()
    """The numbers of those that a walk may begin from."""

    def outline(self) -> Hashable:
        """What it runs, in a form that prints the same in every process."""
        trials = tuple((each.case.trace_before(), each.steps, each.crashes_last) for each in self.trials)
        return self.seed, trials, self.walks


def in_turn(groups: Iterable[Iterable[T]]) -> Iterator[T]:
    """One of each group before a second of any."""
    return (each for row in zip_longest(*groups) for each in row if each is not None)


def in_stages(priced: Iterable[tuple[T, int]]) -> Iterator[tuple[list[tuple[T, int]], int]]:
    """Ever longer runs of some work, each with the most calls that one of its units should take."""
    stage, size, spent = list[tuple[T, int]](), FIRST_STAGE, 0
    for item, calls in priced:
        stage.append((item, calls))
        spent += calls
        if spent >= size:
            yield stage, _unit_size(size)
            stage, size, spent = [], min(GROWTH * size, LARGEST_STAGE), 0
    if stage:
        yield stage, _unit_size(size)


def in_units(priced: Sequence[tuple[Trial, int]], size: int) -> Iterator[Unit]:
    """The trials of a case stay together, and so do cases that begin alike, as they share their set-up."""
    trials, spent = list[Trial](), 0
    for _, group in groupby(sorted(priced, key=_route), _route):
        for trial, calls in group:
            trials.append(trial)
            spent += calls
        if spent >= size:
            yield Unit(trials=tuple(trials))
            trials, spent = [], 0
    if trials:
        yield Unit(trials=tuple(trials))


def _unit_size(stage: int) -> int:
    return LARGEST_UNIT if stage == LARGEST_STAGE else min(stage, USUAL_UNIT)


def _route(priced: tuple[Trial, int]) -> tuple[str, list[str], bool, str, str]:
    """A step may have hundreds of races, so only those with one rival have to stay together."""
    trial, case = priced[0], priced[0].case
    rival = repr(trial.steps[1:]) if trial.hold else ""
    return case.start.name, list(map(repr, case.prefix)), case.writes, repr(case.action), rival


def firsts(items: Iterable[tuple[Hashable, T]]) -> list[T]:
    """The first item of each key."""
    first: dict[Hashable, T] = {}
    for key, item in items:
        first.setdefault(key, item)
    return list(first.values())
