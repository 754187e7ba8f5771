"""Plans the survey: the steps that are run with no fault, to see how the target writes. It needs only the model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from random import Random
from typing import Any, NamedTuple

from aftercrash.execute.job import Job
from aftercrash.oracle.space import vet
from aftercrash.search.cases import Case
from aftercrash.search.policy import Policy
from aftercrash.search.prices import Prices
from aftercrash.search.trials import RULES, Trial, Unit, firsts, in_stages, in_turn, in_units
from aftercrash.search.witnesses import Grain, Witnesses, long_run
from aftercrash.traces.trace import LEASE_EXPIRY
from aftercrash.uncollected import uncollected

RULES_SHARE, VARIANTS_SHARE = 0.6, 0.1
"""Of a profile's calls."""


class Plan(NamedTuple):
    units: list[Unit]
    calls: int
    rules: int
    """The size of the `rules` tier, which the units may not hold all of."""
    witnessed: dict[str, list[Case]]
    """The `sometimes` properties for which it has a witness, each with some spare ones."""
    verbs: tuple[str, ...]
    cut_short: bool


@uncollected()
def plan(job: Job, deadline: float = math.inf) -> Plan:
    policy, random, prices = Policy.of(job), Random(job.search.seed), Prices(job)
    witnesses = _witnesses(job, policy, deadline)

    def shortest_first(*grains: Grain) -> list[Case]:
        cases = [case for grain in grains for case in witnesses.of(grain)]
        return sorted(random.sample(cases, len(cases)), key=lambda case: case.length)

    # Without these, the run would be inconclusive.
    verbs = shortest_first(Grain.VERB)
    needed = [
        *witnesses.required.values(),
        *islice((case for case in verbs if case.writes and job.scenario.faults_reach(case.action.verb)), 1),
        *islice((case for case in verbs if case.action.verb == "clock"), 1),
    ]
    first_steps = shortest_first(Grain.FIRST_STEP)
    others = [shortest_first(Grain.RULE, Grain.USED_STORE), [case for case in first_steps if case.writes]]
    values = [case._replace(marks=frozenset()) for case in shortest_first(Grain.VALUE)]
    rules = _once([*needed, *(case for case in verbs if case.writes), *verbs, *in_turn(others), *values])
    variants = _once([*rules, *_variants(job, policy, witnesses, random)])[len(rules) :]

    chosen, spent = list[tuple[Trial, int]](), 0
    for tier, cases, share in (
        (RULES, _once(needed), math.inf),
        (RULES, rules[len(_once(needed)) :], RULES_SHARE),
        ("", variants, VARIANTS_SHARE),
    ):
        if not tier and len(chosen) < len(rules):
            break
        limit = share * policy.calls + (0 if tier else spent)
        for trial in (Trial.plain(tier, case) for case in cases):
            if spent + (calls := prices.of(trial)) <= limit:
                prices.pay(trial)
                chosen.append((trial, calls))
                spent += calls
    units = [unit for stage, size in in_stages(chosen) for unit in in_units(stage, size)]
    if policy.skims and len(units) > 2:
        # Each unit watches its own steps, so more of them would watch the same ones again.
        units[1:] = [Unit(trials=tuple(trial for unit in units[1:] for trial in unit.trials))]
    units = [unit._replace(seed=random.getrandbits(32)) for unit in units]
    spare = {name: witnesses.other_ways_to(name) for name in sorted(witnesses.required)}
    return Plan(units, spent, len(rules), spare, witnesses.verbs(), witnesses.cut_short)


def _variants(job: Job, policy: Policy, witnesses: Witnesses, random: Random) -> Iterator[Case]:
    """Finer kinds of step. Chance takes the place of length among them, so that seeds differ."""
    finer: list[Case] = []
    for grain in (Grain.ALL_RULES, Grain.FIRST_STEP, Grain.ARGUMENTS, Grain.PREDECESSOR):
        finer += random.sample(witnesses.of(grain), len(witnesses.of(grain)))
    ruled = {case.identity for case in witnesses.of(Grain.RULE)}
    finer = [case._replace(marks=frozenset()) for case in _once(finer) if case.identity not in ruled]
    grown = long_run(job.model, job.scenario.starts[0], policy.size.long_run, random)
    return in_turn([finer[: policy.size.variants], grown])


def _once(cases: Iterable[Case]) -> list[Case]:
    return firsts((case.identity, case) for case in cases)


_explored: list[tuple[Any, Witnesses]] = []


def _witnesses(job: Job, policy: Policy, deadline: float) -> Witnesses:
    # A scenario's backends most often share a model, and exploring it is the slow part of planning.
    model, starts, timed = job.model, job.scenario.starts, LEASE_EXPIRY in job.faults
    key = (job.source, model, policy.size.explored, timed)
    if not _explored or _explored[0][0] != key or _explored[0][1].cut_short:
        vet(model, starts)
        _explored[:] = [(key, Witnesses(model, starts, policy.size.explored, timed, deadline))]
    return _explored[0][1]
