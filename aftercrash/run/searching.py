"""The tasks of a search, as a worker does them, in their order."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from aftercrash.errors import Unavailable
from aftercrash.execute.bench import Bench
from aftercrash.execute.counts import Counts
from aftercrash.execute.judge import RaisedWithNoFault
from aftercrash.findings.confirm import explained_raise
from aftercrash.search.plan import Plan, plan
from aftercrash.search.schedule import Schedule, schedule
from aftercrash.search.survey import Kind, Survey
from aftercrash.search.sweep import Sweep
from aftercrash.search.trials import Unit
from aftercrash.traces.failure import Key
from aftercrash.traces.trace import POWER_LOSS

PLANNING_SHARE = 1 / 6
"""Of the time that is left."""


def prepare(bench: Bench) -> Plan:
    if POWER_LOSS in bench.job.faults and bench.sandbox.server and not bench.sandbox.server.own:
        raise Unavailable("power-loss kills the PostgreSQL server, so it needs one that aftercrash started")
    return plan(bench.job, _planning_deadline(bench))


def survey(bench: Bench, unit: Unit, known: Collection[Key] = ()) -> tuple[Counts, list[Kind]]:
    with _searching(bench, known):
        return bench.counts, Survey(bench, unit).run()


def arrange(bench: Bench, planned: Plan, kinds: Sequence[Kind]) -> Schedule:
    return schedule(bench.job, planned, kinds, _planning_deadline(bench))


def perform(bench: Bench, unit: Unit, known: Collection[Key] = ()) -> Counts:
    with _searching(bench, known):
        if unit.trials:
            Sweep(bench, unit).run()
        else:
            # Hypothesis takes a while to load, and many commands never need it.
            from aftercrash.search.walks import run_walks

            run_walks(bench, unit)
    return bench.counts


SEARCHING = (prepare, survey, arrange, perform)


def _planning_deadline(bench: Bench) -> float:
    return time.time() + (bench.deadline - time.time()) * PLANNING_SHARE


@contextmanager
def _searching(bench: Bench, known: Collection[Key]) -> Iterator[None]:
    bench.known = known
    try:
        yield
    except RaisedWithNoFault as raised:
        raise explained_raise(bench, raised) from None
