"""A step to run, and every such step to a depth."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

from aftercrash.api.contract import Action, Model
from aftercrash.api.scenario import Start
from aftercrash.oracle.space import drift, ends, mirrored, moves
from aftercrash.traces.trace import Step, Trace


class Case(NamedTuple):
    """One action after a shortest way to its state."""

    start: Start
    prefix: tuple[Action, ...]
    action: Action
    writes: bool
    """The model says that it changes the state."""
    marks: frozenset[str] = frozenset()
    """The rules that usually decide it, where it was chosen for them."""
    atomic_steps: int = 1

    @property
    def depth(self) -> int:
        return len(self.prefix) + 1

    @property
    def identity(self) -> Hashable:
        return self.start, self.prefix, self.action

    @property
    def length(self) -> int:
        """Its steps from an empty store."""
        return len(self.start.actions) + self.depth

    def trace_before(self) -> Trace:
        return Trace(tuple(self.start.actions), tuple(map(Step, self.prefix)))


def shared_arguments(one: Action, other: Action) -> int:
    """Requests that share an argument, such as a key, are the likeliest to touch the same thing."""
    return len(one.args.items() & other.args.items())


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
                yield Case(start, prefix, action, writes)
                if not remaining or not (writes or action.verb == "clock"):
                    continue
                if len(after) == 1:
                    if after[0] in seen or any(mirrored(after[0], swap) in seen for swap in swaps):
                        continue
                    seen.add(after[0])
                level.append(((*prefix, action), after))
