"""Finds the replies and readbacks that differ between two targets on steps where both conform."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import islice
from typing import Any, NamedTuple

from aftercrash.api import patterns
from aftercrash.api.contract import Action
from aftercrash.execute.bench import Bench
from aftercrash.run.engine import Run
from aftercrash.run.schema import Change
from aftercrash.run.workers import Pool, Task
from aftercrash.traces.counterexample import slug
from aftercrash.traces.digest import digest
from aftercrash.traces.failure import WIDTH, show
from aftercrash.traces.masking import masked
from aftercrash.traces.trace import Step, Trace

Case = tuple[str, tuple[Action, ...]]
"""A start's name, and the steps from it."""

REPEATS = 2
MOST_VALUES = 8
ABSENT = "(absent)"
VOLATILE = {
    "<time>": re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)?"),
    "<id>": re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?!\d+\b)[0-9a-f]{12,}"),
}


class Difference(NamedTuple):
    path: tuple[str, ...]
    base: Any
    head: Any


def changes(base: Run, head: Run, pool: Pool) -> tuple[int, list[Change]]:
    """The number of steps compared, and the shortest example of each kind of difference."""
    old, new = base.outcome.counts.observed, head.outcome.counts.observed
    shared = sorted(old.keys() & new.keys(), key=lambda case: (len(case[1]), repr(case)))
    kinds: dict[str, dict[str, tuple[Case, Difference]]] = defaultdict(dict)
    for case in shared:
        for difference in _between(old[case], new[case]):
            # A stored difference lasts through later steps, so only a reply's belongs to its verb.
            verb = case[1][-1].verb if difference.path[0] == "reply" else ""
            kind = slug(f"{verb} {re.sub('[0-9]+', 'n', '.'.join(difference.path))}")
            kinds[kind].setdefault(_words(difference), (case, difference))
    first = {kind: next(iter(examples.values())) for kind, examples in kinds.items()}
    # A value that a target does not repeat is its own noise, and no change.
    cases = list(dict.fromkeys(case for case, _ in first.values())) * REPEATS
    outcomes = pool.map([Task(side.job, observe, case) for case in cases for side in (base, head)])
    again = list(zip(cases, outcomes[::2], outcomes[1::2], strict=True))
    return len(shared), [
        _change(f"{head.job.source.name}/{kind}{words}", *example)
        for kind, (case, difference) in first.items()
        if all(_holds(difference, *sides) for other, *sides in again if other == case)
        for words, example in islice(kinds[kind].items(), MOST_VALUES)
    ]


def _words(difference: Difference) -> str:
    """Tells one error code or status from another, so that accepting one change accepts no other."""
    pair = [re.sub(r"\d+", "", each) for each in difference[1:] if isinstance(each, str)]
    return f"-{digest(*pair).hex()[:4]}" if len(pair) == 2 and ABSENT not in pair else ""


def observe(bench: Bench, start: str, actions: tuple[Action, ...]) -> tuple[Any, Any] | None:
    """The last reply and readback, unless a step fails."""
    setup = next(tuple(each.actions) for each in bench.scenario.starts if each.name == start)
    execution = bench.fresh()
    records = execution.play(Trace(setup, tuple(map(Step, actions))))
    if execution.failure:
        return None
    return masked(records[-1].reply, bench.job.dsn), masked(records[-1].view, bench.job.dsn)


def normalised(value: Any) -> Any:
    if isinstance(value, dict):
        return {normalised(str(key)): normalised(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [normalised(item) for item in value]
    for name, pattern in VOLATILE.items() if isinstance(value, str) else ():
        value = pattern.sub(name, value)
    return value


def _holds(difference: Difference, base: Any, head: Any) -> bool:
    return type(base) is type(head) is tuple and difference in _between(base, head)


def _between(base: tuple[Any, ...], head: tuple[Any, ...]) -> list[Difference]:
    if repr(base) == repr(head):
        return []
    old, new = (normalised({"reply": reply, "stored": view}) for reply, view in (base, head))
    return [
        Difference(path, *(ABSENT if side is patterns.ABSENT else side for side in (was, now)))
        for path, was, now in patterns.differences(old, new, whole=True)
        if path[:2] != ("reply", "detail")
    ]


def _change(name: str, case: Case, difference: Difference) -> Change:
    start, actions = case
    return Change(
        id=name,
        action=actions[-1].verb,
        path=".".join(difference.path),
        base=show(difference.base)[:WIDTH],
        head=show(difference.head)[:WIDTH],
        trace=[f"from {start}", *(repr(each).removeprefix(": ") for each in actions)],
    )
