"""Chooses the steps to run, from the model alone: every one to a depth, and a witness of each kind beyond."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import combinations
from random import Random
from typing import Any, NamedTuple

from aftercrash.api.contract import Action, Model
from aftercrash.api.scenario import Effort, Start
from aftercrash.oracle.space import End, drift, ends, mirrored, moves, origin
from aftercrash.traces.trace import Step, Trace


class Case(NamedTuple):
    """One action after a shortest way to its state."""

    start: Start
    prefix: tuple[Action, ...]
    action: Action
    writes: bool
    exhaustive: bool = False
    """It counts towards "complete to depth N"."""
    faulted: bool = False
    raced: bool = False

    @property
    def watched(self) -> bool:
        return self.faulted or self.raced

    @property
    def depth(self) -> int:
        return len(self.prefix) + 1

    @property
    def identity(self) -> Hashable:
        return self.start, self.prefix, self.action

    def trace_before(self) -> Trace:
        return Trace(tuple(self.start.actions), tuple(map(Step, self.prefix)))


def every_case(model: Model[Any], start: Start, depth: int, timed: bool) -> Iterator[Case]:
    """Breadth first, over the sets of states that a prefix can lead to.

    Prefixes are merged only where they lead to one state for certain. Otherwise the target might take one
    branch after the prefix that was kept, and another after the one that was dropped.
    """
    swaps = [{one: other, other: one} for one, other in combinations(model.interchangeable, 2)]
    first = [model.initial()]
    for action in start.actions:
        first = [end.state for state in drift(model, first) for end in ends(model, state, action)]
    level: list[tuple[tuple[Action, ...], list[Any]]] = [((), first)]
    seen = set(first) if len(first) == 1 else set()
    for remaining in reversed(range(depth)):
        parents, level = level, []
        for prefix, reached in parents:
            states = drift(model, reached)
            symmetries = [swap for swap in swaps if [mirrored(each, swap) for each in states] == states]
            done: dict[Action, list[Any]] = {}
            for action in dict.fromkeys(each for state in states for each in moves(model, state, timed)):
                found = [end for state in states for end in ends(model, state, action)]
                after = list(dict.fromkeys(end.state for end in found))
                twins = (
                    (mirrored(action, swap), [mirrored(each, swap) for each in after]) for swap in symmetries
                )
                if not found or any(done.get(twin) == twin_after for twin, twin_after in twins):
                    continue
                done[action] = after
                writes = any(end.writes for end in found)
                yield Case(start, prefix, action, writes, exhaustive=True)
                if not remaining or not (writes or action.verb == "clock"):
                    continue
                if len(after) == 1:
                    if after[0] in seen or any(mirrored(after[0], swap) in seen for swap in swaps):
                        continue
                    seen.add(after[0])
                level.append(((*prefix, action), after))


class Witnesses:
    """The shortest way to each kind of step, in tiers from the coarsest kinds to the finest."""

    def __init__(
        self,
        model: Model[Any],
        starts: Sequence[Start],
        transitions: int,
        timed: bool,
        deadline: float = math.inf,
    ) -> None:
        self._model, self._timed = model, timed
        self._shapes: dict[tuple[Action, Action], Hashable] = {}
        self.required: dict[str, Case] = {}
        self.tiers: list[dict[Hashable, Case]] = [{}, {}, {}, {}, {}]
        self.cut_short = False
        for index, start in enumerate(starts):
            left = len(starts) - index
            own_deadline = time.time() + (deadline - time.time()) / left
            transitions -= self._explore(start, transitions // left, own_deadline)

    def verbs(self) -> tuple[str, ...]:
        return tuple(sorted({case.action.verb for case in self.tiers[2].values()}))

    def choose(self, effort: Effort, faults_reach: Callable[[str], bool], random: Random) -> list[Case]:
        """Each `sometimes`, then as many others as the effort allows. The first that write meet faults."""
        ranked: list[Case] = []
        for number, tier in enumerate(self.tiers):
            shuffled = random.sample(list(tier.values()), len(tier))
            # Among the finest kinds, chance takes the place of depth, so that seeds differ.
            ranked += sorted(shuffled, key=lambda case: case.depth) if number < 2 else shuffled
        chosen = list(
            dict.fromkeys([*list(dict.fromkeys(ranked))[: effort.witnesses], *self.required.values()])
        )
        faulted = set(
            [case for case in chosen if case.writes and faults_reach(case.action.verb)][: effort.faulted]
        )
        return [case._replace(faulted=case in faulted, raced=case in faulted) for case in chosen]

    def _explore(self, start: Start, most: int, deadline: float) -> int:
        model, first, count = self._model, origin(self._model, start), 0
        frontier: list[tuple[Any, tuple[Action, ...], Hashable]] = [(first, (), None)]
        seen = {first}
        for reached, prefix, last in frontier:
            for state in drift(model, [reached]):
                for action in moves(model, state, self._timed):
                    for end in ends(model, state, action)[:1]:
                        count += 1
                        shape = self._note(Case(start, prefix, action, end.writes), end, last)
                        if end.state not in seen:
                            seen.add(end.state)
                            frontier.append((end.state, (*prefix, action), shape))
            if count >= most:
                break
            if time.time() > deadline:
                self.cut_short = True
                break
        return count

    def _note(self, case: Case, end: End, last: Hashable) -> Hashable:
        action, request = case.action, end.request
        if (shape := self._shapes.get((action, request))) is None:
            shape = self._shapes[action, request] = self._shape(action, request)
        if (old := self.tiers[4].get((shape, end.marks, end.writes, last))) and len(old.prefix) <= len(
            case.prefix
        ):
            return shape
        kinds = (
            (0, (request.verb, end.writes)),
            *((1, (action.verb, request.verb, end.writes, mark)) for mark in sorted(end.marks)),
            (2, (action.verb, request.verb, end.marks)),
            (3, (shape, end.marks)),
            (4, (shape, end.marks, end.writes, last)),
        )
        for number, kind in kinds:
            tier = self.tiers[number]
            if (old := tier.get(kind)) is None or case.depth < old.depth:
                tier[kind] = case
                for name in end.marks.intersection(self._model.sometimes):
                    self.required[name] = min(
                        self.required.get(name, case), case, key=lambda each: each.depth
                    )
        return shape

    def _shape(self, action: Action, request: Action) -> Hashable:
        """An action, less who does it and to which numbered thing."""

        def blank(value: Any) -> Any:
            if value in self._model.interchangeable:
                return value == action.actor
            return re.sub(r"\d+", "#", value) if isinstance(value, str) else value

        given = tuple(name for name, value in request.args.items() if value not in (None, False, ()))
        return (
            action.verb,
            request.verb,
            given,
            *((name, blank(value)) for name, value in action.args.items()),
        )
