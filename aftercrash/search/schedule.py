"""Turns what the survey saw into units of work. They depend on that and on the seed, and never on `-j`."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

from aftercrash.execute.faults import KINDS
from aftercrash.execute.job import Job
from aftercrash.oracle.space import usual_end
from aftercrash.sandbox.memory import Memory
from aftercrash.search import crashes
from aftercrash.search.cases import every_case
from aftercrash.search.plan import Plan
from aftercrash.search.policy import Policy
from aftercrash.search.prices import RESTART_CALLS, Prices
from aftercrash.search.races import Races, written_by
from aftercrash.search.recoveries import after_crashes, after_io_errors, after_restarts, pairs
from aftercrash.search.survey import Kind, key_of
from aftercrash.search.trials import (
    CRASHES,
    DEPTH,
    PAIRS,
    RACES,
    RECOVERY,
    Trial,
    Unit,
    firsts,
    in_stages,
    in_turn,
    in_units,
)
from aftercrash.traces.trace import CRASH, IO_ERROR, LEASE_EXPIRY, LOST_RESPONSE, PAUSE, POWER_LOSS, Step
from aftercrash.uncollected import uncollected

WALKS_IN_A_UNIT = 12
SHARED = 0.7
"""The part of the calls that all queues share. The rest goes to the `crashes` tier until that is whole."""


class Schedule(NamedTuple):
    units: list[Unit]
    totals: dict[str, int]
    """The size of each tier, which the units may not hold all of."""
    undone: set[tuple[str, int]]
    """Each start, with the first depth that was not planned whole."""
    cut_short: bool


class WalkOrder(NamedTuple):
    due: str
    """The fault that the walk must meet at a point, or ""."""


@dataclass
class Queue:
    """One sort of work, in its own order."""

    waiting: Iterator[Trial | WalkOrder]
    share: float
    """Its part of the calls, beside those of the other queues."""
    needed: int = 0
    """How many of its first are run at any cost, so that each fault fires."""
    spent: int = 0
    head: Trial | WalkOrder | None = None
    head_price: int = 0


@uncollected()
def schedule(job: Job, plan: Plan, surveyed: Sequence[Kind], deadline: float = math.inf) -> Schedule:
    """The plan's `witnessed` holds only what the survey did not meet."""
    return _Scheduler(job, plan, surveyed, deadline).run()


class _Scheduler:
    def __init__(self, job: Job, plan: Plan, surveyed: Sequence[Kind], deadline: float) -> None:
        self._job, self._plan, self._deadline = job, plan, deadline
        self._policy, self._prices, self._random = Policy.of(job), Prices(job), Random(job.search.seed)
        self._kinds = _ranked(surveyed)
        self._totals: Counter[str] = Counter()
        self._queues: list[Queue] = []
        self._unplanned = {name: 1 for name, depth in self._policy.depths.items() if depth}
        self._cut_short = False

    def run(self) -> Schedule:
        spare = [Trial.plain("", case) for cases in self._plan.witnessed.values() for case in cases]
        self._queues.append(Queue(iter(spare), 1, needed=len(spare)))
        if self._policy.systematic:
            self._add_crashes()
            self._add_later_tiers()
        if self._policy.random:
            self._add_walks()
        if self._policy.systematic:
            self._queues.append(Queue(self._depth_trials(), 1))
        surveyed = {trial.case.start.name for unit in self._plan.units for trial in unit.trials}
        # A set-up that the survey could not afford may be a very long one.
        starts = [number for number, each in enumerate(self._job.scenario.starts) if each.name in surveyed]
        blank, units = Unit(verbs=self._plan.verbs, starts=tuple(starts) or (0,)), list[Unit]()
        for stage, size in in_stages(self._chosen()):
            trials = [(each, calls) for each, calls in stage if isinstance(each, Trial)]
            units += in_units(trials, size)
            for watched in (True, False):
                walks = [
                    each.due for each, _ in stage if isinstance(each, WalkOrder) and bool(each.due) == watched
                ]
                for first in range(0, len(walks), WALKS_IN_A_UNIT):
                    units.append(blank._replace(walks=tuple(walks[first : first + WALKS_IN_A_UNIT])))
        units = [unit._replace(seed=self._random.getrandbits(32)) for unit in units]
        return Schedule(units, dict(self._totals), set(self._unplanned.items()), self._cut_short)

    def _add(self, tier: str, trials: list[Trial], share: float, needed: int = 0) -> None:
        self._totals[tier] += len(trials)
        self._queues.append(Queue(iter(trials), share, needed))

    def _add_crashes(self) -> None:
        kinds, faults, random = self._kinds, self._job.faults, self._random
        # A write path that was not watched is work left undone.
        self._totals[CRASHES] = sum(kind.is_borrowed for kind in kinds)
        if CRASH in faults:
            self._add(CRASHES, crashes.kills(kinds, random), 6, needed=1)
        if LOST_RESPONSE in faults:
            self._add(CRASHES, crashes.lost_replies(kinds), 1.5, needed=1)
            at_commits, elsewhere = crashes.cuts(kinds, random)
            self._add(CRASHES, at_commits, 8)
            self._add(CRASHES, elsewhere, 2)
        if POWER_LOSS in faults:
            self._add(CRASHES, crashes.power_losses(kinds, random), 3, needed=1)
            if self._job.backend == "postgresql":
                self._add(CRASHES, crashes.server_crashes(kinds), 1, needed=1)
        if IO_ERROR in faults:
            self._add(CRASHES, crashes.io_errors(kinds, random), 3, needed=1)
        if CRASH in faults:
            self._add(CRASHES, crashes.caller_kills(kinds, random), 1)

    def _add_later_tiers(self) -> None:
        job, kinds, random = self._job, self._kinds, self._random
        if {CRASH, POWER_LOSS} & set(job.faults):
            surveyed = [trial.case for unit in self._plan.units for trial in unit.trials]
            self._add(RECOVERY, after_crashes(job.model, kinds, job.faults, self._prices, random), 2.5)
            self._add(RECOVERY, after_restarts(job.model, kinds, surveyed, self._prices, random), 0.5)
        if IO_ERROR in job.faults:
            self._add(RECOVERY, after_io_errors(job.model, kinds, self._prices, random), 1)
        if PAUSE in job.faults:
            written, end = written_by(kinds), cache(partial(usual_end, job.model))
            states = (self._prices.state_before(kind.case) for kind in kinds)
            races = [
                Races(job, kind, state, kinds, written, random, end)
                for kind, state in zip(kinds, states, strict=True)
            ]
            writing = [each for each, kind in zip(races, kinds, strict=True) if kind.writes]
            reading = [each for each, kind in zip(races, kinds, strict=True) if not kind.writes]
            self._totals[RACES] = sum(each.count() for each in races)
            self._queues.append(Queue(in_turn(each.with_one_hold() for each in writing), 5, needed=1))
            self._queues.append(Queue(in_turn(each.with_one_hold() for each in reading), 1))
            paths = {id(kind) for kind in crashes.by_path(kinds)}
            twice = (
                each.with_two_holds() for each, kind in zip(races, kinds, strict=True) if id(kind) in paths
            )
            self._add(RACES, list(in_turn(twice)), 2)
        if trials := pairs(kinds, job.faults, random):
            self._add(PAIRS, trials, 1)

    def _add_walks(self) -> None:
        """One walk in three meets a fault at a point. The rest run unwatched, which is quicker."""
        job, systematic, total = self._job, self._policy.systematic, self._policy.size.walks
        kinds = [kind for kind in KINDS if kind in job.faults]
        if job.backend != "postgresql" and systematic and kinds != [LOST_RESPONSE]:
            # There it has no point but the reply, which an unwatched walk reaches too.
            kinds = [kind for kind in kinds if kind != LOST_RESPONSE]
        count = math.ceil(total / 3) if kinds else 0
        if kinds and job.model.strategies:
            # Only a walk can bring a fault to a drawn value.
            count, total = 2 * total, 3 * total
        if not systematic:
            count = max(count, len(kinds))
        watched, plain = list(islice(cycle(kinds), count)), [""] * (total - count)
        walks = (
            in_turn([plain, watched])
            if systematic
            else [*watched[: len(kinds)], *plain, *watched[len(kinds) :]]
        )
        self._queues.append(Queue(map(WalkOrder, walks), 2, needed=1 if systematic else len(kinds) + 1))

    def _depth_trials(self) -> Iterator[Trial]:
        """Level by level. A trial counts as planned once the next is asked for."""
        job, depths = self._job, self._policy.depths
        costs = {kind.verb: len(kind.leftovers) + 2 for kind in reversed(self._kinds) if kind.writes}
        starts = [start for start in job.scenario.starts if depths[start.name]]
        sources = {
            each.name: every_case(job.model, each, depths[each.name], LEASE_EXPIRY in job.faults)
            for each in starts
        }
        heads = {name: next(source, None) for name, source in sources.items()}
        while True:
            self._unplanned = {name: case.depth for name, case in heads.items() if case}
            if not self._unplanned:
                return
            name = min(self._unplanned, key=self._unplanned.__getitem__)
            case = heads[name]
            assert case
            calls = costs.get(case.action.verb, 1) if case.writes else 1
            yield Trial(DEPTH, case, (Step(case.action),), calls, crashes_last=True)
            heads[name] = next(sources[name], None)

    def _chosen(self) -> Iterable[tuple[Trial | WalkOrder, int]]:
        """Each piece of work with its price, in order, until the calls are spent."""
        calls, spent = self._policy.calls - self._plan.calls, 0
        for queue in self._queues:
            self._advance(queue)
        while queues := [each for each in self._queues if each.head]:
            if time.time() > self._deadline and not any(each.needed for each in queues):
                self._cut_short = True
                return
            queue = self._next(queues, crashes_first=spent > SHARED * calls)
            item = queue.head
            assert item
            price = self._price(item)
            if spent + price > calls and not queue.needed:
                queue.head = None
                continue
            if isinstance(item, Trial):
                self._prices.pay(item)
            spent, queue.spent, queue.needed = spent + price, queue.spent + price, max(0, queue.needed - 1)
            self._advance(queue)
            yield item, price

    def _advance(self, queue: Queue) -> None:
        queue.head = next(queue.waiting, None)
        queue.head_price = self._price(queue.head) if queue.head else 0

    def _next(self, queues: list[Queue], crashes_first: bool) -> Queue:
        if needed := [each for each in queues if each.needed]:
            return needed[0]
        if crashes_first:
            queues = [each for each in queues if getattr(each.head, "tier", "") == CRASHES] or queues
        return min(queues, key=lambda each: (each.spent + each.head_price) / each.share)

    def _price(self, item: Trial | WalkOrder) -> int:
        if isinstance(item, Trial):
            return self._prices.of(item)
        scenario = self._job.scenario
        calls = self._policy.walk_length + len(scenario.starts[0].actions)
        if item.due:
            return 2 * calls + (RESTART_CALLS if Memory.of(scenario.adapter).reuses_processes else 0)
        return calls


def _ranked(surveyed: Sequence[Kind]) -> list[Kind]:
    """Each kind once: the writers first, and among them a new verb, and then a new write path."""
    ruled = [kind for kind in surveyed if kind.case.marks]
    paths = {(kind.verb, kind.path) for kind in ruled}
    novel = crashes.by_path([kind for kind in surveyed if (kind.verb, kind.path) not in paths])
    kinds = firsts((key_of(kind.case, kind.path), kind) for kind in (*ruled, *novel))
    kinds.sort(key=lambda kind: (kind.is_borrowed, kind.case.length))
    new_verb = {id(kind) for kind in firsts((kind.verb, kind) for kind in kinds if kind.writes)}
    new_path = {id(kind) for kind in crashes.by_path(kinds)}
    return sorted(
        kinds, key=lambda kind: (not kind.writes, id(kind) not in new_verb, id(kind) not in new_path)
    )
