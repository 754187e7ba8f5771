"""Turns a job into units of work. The units depend on the model and the seed alone, and never on `-j`."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from random import Random
from typing import Any, NamedTuple, TypeVar

from aftercrash.api.contract import Model
from aftercrash.api.scenario import PROFILES
from aftercrash.execute.job import Job
from aftercrash.oracle.space import vet
from aftercrash.search.cases import Case, Witnesses, every_case
from aftercrash.traces.trace import Trace
from aftercrash.uncollected import uncollected

T = TypeVar("T")
PLAIN_CASES, PLAIN_TRACES, HURT_TRACES = 160, 16, 8


class Unit(NamedTuple):
    seed: int = 0
    cases: tuple[Case, ...] = ()
    traces: tuple[tuple[Trace, str], ...] = ()
    """Random traces, each with the form of fault that it is to meet at a point, if any."""
    witnessed: tuple[str, ...] = ()
    """The `sometimes` properties for which the whole plan has a witness."""


@uncollected()
def plan(job: Job) -> list[Unit]:
    random = Random(job.search.seed)
    model, effort, timed = job.model, job.effort, "lease-expiry" in job.faults
    witnesses = _witnesses(job, model, timed)
    chosen = witnesses.choose(effort, job.scenario.faults_reach, random)
    exhaustive = "exhaustive" in job.search.kinds
    cases = _with_exhaustive(job, chosen, timed) if exhaustive else chosen
    if not (exhaustive and set(job.faults) - {"lease-expiry"}):
        cases = [case._replace(faulted=False, raced=False) for case in cases]
    kinds = [
        [Unit(cases=part) for part in _parts([case for case in cases if case.watched], effort.batch)],
        [
            Unit(cases=part)
            for part in _parts(_in_order([case for case in cases if not case.watched]), PLAIN_CASES)
        ],
    ]
    if "random" in job.search.kinds and effort.traces:
        verbs = sorted({case.action.verb for case in witnesses.tiers[2].values()})
        kinds += _random_units(job, verbs, random.getrandbits(32))
    # Each kind of unit comes early, so that a search that is cut short has tried a little of everything.
    units = [unit for row in zip_longest(*kinds) for unit in row if unit]
    witnessed = tuple(sorted(witnesses.required))
    return [unit._replace(seed=random.getrandbits(32), witnessed=witnessed) for unit in units]


def depths(job: Job) -> dict[str, int]:
    """The depth of the exhaustive search from each start."""
    if "exhaustive" not in job.search.kinds:
        return {}
    return {start.name: start.depth[PROFILES.index(job.search.profile)] for start in job.scenario.starts}


_last: list[Any] = [None, None]


def _witnesses(job: Job, model: Model[Any], timed: bool) -> Witnesses:
    # A scenario's backends most often share a model, and exploring it is the slow part of planning.
    key = (job.source, model, job.effort.explore, timed)
    if _last[0] != key:
        starts = job.scenario.starts
        vet(model, starts)
        _last[:] = key, Witnesses(model, starts, job.effort.explore, timed)
    witnesses: Witnesses = _last[1]
    return witnesses


def _with_exhaustive(job: Job, chosen: list[Case], timed: bool) -> list[Case]:
    deep = job.search.profile == "deep"
    cases = {case[:3]: case for case in chosen}
    raced_witnesses = {case[:3] for case in chosen if case.raced}
    for start in job.scenario.starts:
        cases = {
            (start, (), each): Case(start, (), each, True, raced=start.raced) for each in start.plain
        } | cases
        cases |= {
            (start, (), each): Case(
                start, (), each, True, faulted=True, raced=start.raced or (start, (), each) in raced_witnesses
            )
            for each in start.faulted
        }
        for case in every_case(job.model, start, depths(job)[start.name], timed):
            faulted = case.writes or (deep and case.action.verb != "clock")
            raced = (case.writes and (deep or start.raced)) or cases.get(case[:3], case).raced
            reached = job.scenario.faults_reach(case.action.verb)
            cases[case[:3]] = case._replace(faulted=faulted and reached, raced=raced and reached)
    return sorted(cases.values(), key=lambda case: (not case.raced, case.depth))


def _random_units(job: Job, verbs: list[str], seed: int) -> list[list[Unit]]:
    from aftercrash.search.machine import random_traces

    forms = [form for form in _forms(job) if form.partition(" ")[0] in job.faults]
    hurt = -(-job.effort.traces // 3) if forms else 0
    if "exhaustive" not in job.search.kinds:
        hurt = max(hurt, len(forms))
    count = max(job.effort.traces, hurt)
    traces = random_traces(job.model, job.scenario.starts, verbs, job.faults, count, job.effort.length, seed)
    faulty = [
        (traces[index % len(traces)], forms[index % len(forms)]) for index in range(hurt if traces else 0)
    ]
    return [
        [Unit(traces=part) for part in _parts(faulty, HURT_TRACES)],
        [Unit(traces=part) for part in _parts([(trace, "") for trace in traces[hurt:]], PLAIN_TRACES)],
    ]


def _forms(job: Job) -> list[str]:
    lost = "lost-response database" if job.backend == "postgresql" else "lost-response"
    return ["crash", "pause", lost, "crash restart", "crash caller", "power-loss", "io-error"]


def _in_order(cases: list[Case]) -> list[Case]:
    """Shallow cases first, and those with one prefix together."""
    return sorted(cases, key=lambda case: (case.depth, case.start.name, repr(case.prefix), case.writes))


def _parts(items: Sequence[T], size: int) -> list[tuple[T, ...]]:
    """Runs of nearly equal length, none longer than `size`."""
    count = -(-len(items) // size)
    return [
        tuple(items[index * len(items) // count : (index + 1) * len(items) // count])
        for index in range(count)
    ]
