"""Finds, in the model alone, the shortest way to each kind of step."""

from __future__ import annotations

import math
import re
import time
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from enum import Enum, auto
from random import Random
from typing import Any, NamedTuple

from aftercrash.api.contract import Action, Model
from aftercrash.api.scenario import Start
from aftercrash.oracle.space import End, drift, moves, origin, usual_end
from aftercrash.search.cases import Case

MOST_WAYS = 6
MOST_EXTRA = 6
"""While some rule or `sometimes` has no witness, exploring goes on for up to this many times its usual length."""


class Grain(Enum):
    """What steps of one kind have in common, from the coarsest to the finest."""

    VERB = auto()
    RULE = auto()
    """Its verb, and one rule or `sometimes` that it meets."""
    USED_STORE = auto()
    """Its verb, and that the step before it wrote. An empty store has nothing to lose."""
    FIRST_STEP = auto()
    """Its start, its verb and all its rules. It follows the set-up at once."""
    VALUE = auto()
    """Its verb, and one argument's value, where the verb's first request would meet other rules."""
    ALL_RULES = auto()
    ARGUMENTS = auto()
    PREDECESSOR = auto()


class Shape(NamedTuple):
    """An action, less who does it and to which numbered thing."""

    verb: str
    request_verb: str
    given: tuple[str, ...]
    values: tuple[tuple[str, Any], ...]


class Witnesses:
    def __init__(
        self, model: Model[Any], starts: Sequence[Start], steps: int, timed: bool, deadline: float = math.inf
    ) -> None:
        self._model, self._timed = model, timed
        self._shapes: dict[tuple[Action, Action], Shape] = {}
        self._found: dict[Grain, dict[Hashable, Case]] = {grain: {} for grain in Grain}
        self._finest: dict[Hashable, int] = {}
        self.required: dict[str, Case] = {}
        """For each `sometimes` property that was met."""
        self._unmet = {*(rule.name for rule in model.rules), *model.sometimes}
        self.cut_short = False
        self._explore([self._transitions(start) for start in starts], steps, deadline)

    def verbs(self) -> tuple[str, ...]:
        return tuple(sorted({case.action.verb for case in self._found[Grain.VERB].values()}))

    def of(self, grain: Grain) -> list[Case]:
        return list(dict.fromkeys(self._found[grain].values()))

    def other_ways_to(self, name: str) -> list[Case]:
        """The target may take another allowed branch, and so miss the first witness of a `sometimes`."""
        grains = (Grain.ARGUMENTS, Grain.PREDECESSOR)
        cases = dict.fromkeys(case for grain in grains for case in self.of(grain) if name in case.marks)
        return [case for case in cases if case != self.required[name]][:MOST_WAYS]

    def _explore(self, sources: list[Iterator[int]], steps: int, deadline: float) -> None:
        """The starts take turns, and each goes breadth first."""
        taken = 0
        while sources and taken < steps * (MOST_EXTRA if self._unmet else 1):
            for source in list(sources):
                if (count := next(source, None)) is None:
                    sources.remove(source)
                taken += count or 0
            if sources and time.time() > deadline:
                self.cut_short = True
                return

    def _transitions(self, start: Start) -> Iterator[int]:
        """Note the steps of one state after another, and yield how many atomic steps each state took."""
        model, first = self._model, origin(self._model, start)
        frontier: list[tuple[Any, tuple[Action, ...], Hashable]] = [(first, (), None)]
        seen = {first}
        for reached, prefix, last in frontier:
            count = 1
            for state in drift(model, [reached]):
                plain: dict[str, frozenset[str]] = {}
                for action in moves(model, state, self._timed):
                    if not (end := usual_end(model, state, action)):
                        continue
                    count += end.atomic_steps
                    is_special = plain.setdefault(action.verb, end.marks) != end.marks
                    case = Case(start, prefix, action, end.writes, end.marks, end.atomic_steps)
                    shape = self._note(case, end, last, is_special)
                    if end.state not in seen:
                        seen.add(end.state)
                        frontier.append((end.state, (*prefix, action), shape))
            yield count

    def _note(self, case: Case, end: End, last: Hashable, is_special: bool) -> Hashable:
        action, request, length = case.action, end.request, case.length
        if (shape := self._shapes.get((action, request))) is None:
            shape = self._shapes[action, request] = self._shape(action, request)
        finest, verbs = (shape, end.marks, end.writes, last), (action.verb, request.verb, end.writes)
        if case.prefix and self._finest.get(finest, math.inf) <= length:
            return shape
        self._finest[finest] = length
        self._unmet -= end.marks
        kinds: list[tuple[Grain, Hashable]] = [
            (Grain.VERB, verbs),
            *((Grain.RULE, (verbs, mark)) for mark in sorted(end.marks)),
            (Grain.ALL_RULES, (verbs, end.marks)),
            (Grain.ARGUMENTS, (shape, end.marks)),
            (Grain.PREDECESSOR, finest),
        ]
        if is_special:
            kinds += [(Grain.VALUE, (verbs, value)) for value in shape.values]
        if not case.prefix:
            kinds.append((Grain.FIRST_STEP, (case.start.name, verbs, end.marks)))
        elif case.prefix[-1].verb != "clock":
            kinds.append((Grain.USED_STORE, verbs))
        for grain, kind in kinds:
            if (old := self._found[grain].get(kind)) is None or length < old.length:
                self._found[grain][kind] = case
        for name in end.marks.intersection(self._model.sometimes):
            self.required[name] = min(self.required.get(name, case), case, key=lambda each: each.length)
        return shape

    def _shape(self, action: Action, request: Action) -> Shape:
        def blank(value: Any) -> Any:
            if value in self._model.interchangeable:
                return value == action.actor
            return re.sub(r"\d+", "#", value) if isinstance(value, str) else value

        given = tuple(name for name, value in request.args.items() if value not in (None, False, ()))
        values = tuple((name, blank(value)) for name, value in action.args.items())
        return Shape(action.verb, request.verb, given, values)


def long_run(model: Model[Any], start: Start, length: int, random: Random) -> Iterator[Case]:
    """Writing steps in a row, each after the last, for as long as the model has any."""
    state, prefix = origin(model, start), tuple[Action, ...]()
    seen = {state}
    for _ in range(length):
        options: dict[bool, list[tuple[Action, End]]] = defaultdict(list)
        for action in moves(model, state, timed=False):
            if (end := usual_end(model, state, action)) and end.writes:
                options[end.state in seen].append((action, end))
        if not options:
            return
        action, end = random.choice(options[False] or options[True])
        yield Case(start, prefix, action, writes=True)
        state, prefix = end.state, (*prefix, action)
        seen.add(state)
