"""Turns a job into units of work. The units depend on the model and the seed alone, and never on `-j`."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from itertools import zip_longest
from random import Random
from typing import Any, NamedTuple, TypeVar

from aftercrash.execute.faults import KINDS
from aftercrash.execute.job import Job
from aftercrash.oracle.space import vet
from aftercrash.search.cases import Case, Witnesses, every_case
from aftercrash.search.policy import Policy
from aftercrash.traces.trace import LEASE_EXPIRY, LOST_RESPONSE
from aftercrash.uncollected import uncollected

T = TypeVar("T")
PLAIN_CASES, PLAIN_WALKS, WATCHED_WALKS = 160, 16, 8


class Unit(NamedTuple):
    seed: int = 0
    cases: tuple[Case, ...] = ()
    walks: tuple[str, ...] = ()
    """For each walk of the Hypothesis machine, the fault that it must meet at a point, or ""."""
    verbs: tuple[str, ...] = ()
    """Those that get a rule of their own in the machine."""
    starts: tuple[int, ...] = ()
    """The numbers of those that a walk may begin from."""


class Plan(NamedTuple):
    units: list[Unit]
    witnessed: set[str]
    """The `sometimes` properties for which it has a witness."""
    undone: set[tuple[str, int]]
    """Each start and depth that there was no time to plan."""
    cut_short: bool


@uncollected()
def plan(job: Job, deadline: float = math.inf) -> Plan:
    policy, random = Policy.of(job), Random(job.search.seed)
    witnesses = _witnesses(job, policy, _share(deadline, 2))
    cases = witnesses.choose(policy.effort, job.scenario.faults_reach, random)
    undone: set[tuple[str, int]] = set()
    if policy.depths:
        cases, undone = _with_exhaustive(job, policy, cases, deadline)
    if not (policy.depths and set(job.faults) & set(KINDS)):
        cases = [case._replace(faulted=False, raced=False) for case in cases]
    watched = [case for case in cases if case.watched]
    plain = _in_order([case for case in cases if not case.watched])
    kinds = [
        [Unit(cases=part) for part in _parts(watched, policy.effort.batch)],
        [Unit(cases=part) for part in _parts(plain, PLAIN_CASES)],
    ]
    if policy.random:
        kinds += _walks(job, policy, Unit(verbs=witnesses.verbs(), starts=_starts_in_use(job, cases)))
    # Each kind of unit comes early, so that a search that is cut short has tried a little of everything.
    units = [
        unit._replace(seed=random.getrandbits(32)) for row in zip_longest(*kinds) for unit in row if unit
    ]
    return Plan(units, set(witnesses.required), undone, witnesses.cut_short or bool(undone))


def _share(deadline: float, parts: int) -> float:
    """The end of the first of equal parts of the time that is left."""
    return time.time() + (deadline - time.time()) / parts


_explored: list[tuple[Any, Witnesses]] = []


def _witnesses(job: Job, policy: Policy, deadline: float) -> Witnesses:
    # A scenario's backends most often share a model, and exploring it is the slow part of planning.
    model, starts, timed = job.model, job.scenario.starts, LEASE_EXPIRY in job.faults
    key = (job.source, model, policy.effort.explore, timed)
    if not _explored or _explored[0][0] != key or _explored[0][1].cut_short:
        vet(model, starts)
        _explored[:] = [(key, Witnesses(model, starts, policy.effort.explore, timed, deadline))]
    return _explored[0][1]


def _with_exhaustive(
    job: Job, policy: Policy, chosen: list[Case], deadline: float
) -> tuple[list[Case], set[tuple[str, int]]]:
    scenario, undone = job.scenario, set()
    cases = {case.identity: case for case in chosen}
    raced_witnesses = {case.identity for case in chosen if case.raced}
    for index, start in enumerate(scenario.starts):
        plain = (Case(start, (), each, True, raced=start.raced) for each in start.plain)
        cases = {case.identity: case for case in plain} | cases
        for case in (Case(start, (), each, True, faulted=True) for each in start.faulted):
            cases[case.identity] = case._replace(raced=start.raced or case.identity in raced_witnesses)
        own_deadline = _share(deadline, len(scenario.starts) - index)
        for case in every_case(job.model, start, policy.depths[start.name], LEASE_EXPIRY in job.faults):
            if time.time() > own_deadline:
                undone.add((start.name, case.depth))
                break
            faulted = case.writes or (policy.every_step and case.action.verb != "clock")
            raced = case.writes and (policy.every_step or start.raced)
            raced = raced or cases.get(case.identity, case).raced
            reached = scenario.faults_reach(case.action.verb)
            cases[case.identity] = case._replace(faulted=faulted and reached, raced=raced and reached)
    return sorted(cases.values(), key=lambda case: (not case.raced, case.depth)), undone


def _starts_in_use(job: Job, cases: list[Case]) -> tuple[int, ...]:
    """A set-up that a profile has no other use for may be a very long one, kept for a larger profile."""
    starts, planned = job.scenario.starts, {case.start.name for case in cases}
    used = (
        number for number, each in enumerate(starts) if each.name in planned or each.faulted or each.plain
    )
    return tuple(used) or (0,)


def _walks(job: Job, policy: Policy, blank: Unit) -> list[list[Unit]]:
    """One walk in three meets a fault at a point. The rest run unwatched, which is quicker."""
    total, kinds = policy.effort.traces, [kind for kind in KINDS if kind in job.faults]
    if job.backend != "postgresql" and policy.depths and kinds != [LOST_RESPONSE]:
        # There it has no point but the reply, which an unwatched walk reaches too.
        kinds = [kind for kind in kinds if kind != LOST_RESPONSE]
    count = math.ceil(total / 3) if kinds else 0
    if kinds and job.model.strategies:
        # Only a walk can bring a fault to a drawn value.
        count, total = 2 * total, 3 * total
    if total and not policy.depths:
        count = max(count, len(kinds))
    watched, plain = [kinds[index % len(kinds)] for index in range(count)], [""] * (total - count)
    return [
        [blank._replace(walks=part) for part in _parts(watched, WATCHED_WALKS)],
        [blank._replace(walks=part) for part in _parts(plain, PLAIN_WALKS)],
    ]


def _in_order(cases: list[Case]) -> list[Case]:
    """Shallow cases first, and those with one prefix together."""
    return sorted(cases, key=lambda case: (case.depth, case.start.name, repr(case.prefix), case.writes))


def _parts(items: Sequence[T], size: int) -> list[tuple[T, ...]]:
    """Runs of nearly equal length, none longer than `size`."""
    count = math.ceil(len(items) / size)
    return [
        tuple(items[index * len(items) // count : (index + 1) * len(items) // count])
        for index in range(count)
    ]
