"""Chooses where to hold a step, and what its rivals do meanwhile."""

from __future__ import annotations

from collections import defaultdict
from itertools import zip_longest
from random import Random
from typing import Any

from aftercrash.api.contract import Action, Model
from aftercrash.api.scenario import Scenario
from aftercrash.oracle.space import End, ends, mirrored, moves
from aftercrash.sandbox.points import WORLD, globs
from aftercrash.search.crash_images import WritePoint
from aftercrash.traces.trace import CONTINUE, PAUSE, REPLY, Fault, Point, Step

Rival = tuple[Action, ...]

# The pairs of place and rival that races most often come from. Every other pair follows them.
LIKELY = (
    ("first", "time"),
    ("last lock", "conflict"),
    ("commit", "independent"),
    ("commit", "same"),
    ("last lock", "takeover"),
    ("commit", "conflict"),
    ("last lock", "same"),
    ("last lock", "independent"),
    ("first", "conflict"),
)


def races(
    scenario: Scenario,
    model: Model[Any],
    state: Any,
    action: Action,
    passed: list[WritePoint],
    timed: bool,
    single: bool,
    random: Random,
) -> list[tuple[Step, ...]]:
    """Every race of one step, ordered so that any prefix of the list is varied."""
    places, rivals = _places(scenario, passed), _rivals(model, state, action, timed, single)
    # Where the scenario names places, each verb of a rival gets its turn there.
    pairs = [("named", kind) for kind in random.sample(sorted(rivals), len(rivals)) if " " in kind]
    pairs += [*LIKELY, *((place, kind) for place in places for kind in sorted(rivals) if " " not in kind)]
    buckets = []
    for place, kind in dict.fromkeys(pairs):
        bucket = [(point, rival) for point in places.get(place, ()) for rival in rivals.get(kind, ())]
        buckets.append(random.sample(bucket, len(bucket)))
    chosen = dict.fromkeys(pair for row in zip_longest(*buckets) for pair in row if pair)
    return [(Step(action, Fault(PAUSE, point)), *map(Step, rival), Step(CONTINUE)) for point, rival in chosen]


def _places(scenario: Scenario, passed: list[WritePoint]) -> dict[str, list[Point]]:
    points = [each.point for each in passed if each.point != REPLY]
    commit = next((index for index, each in enumerate(passed) if each.commits), 0)
    named, lock = (
        globs(scenario.hold_at),
        globs([scenario.judged_after.lock] if scenario.judged_after else []),
    )
    # A check and the write that relies on it are most often parted by a lock or by a statement.
    gaps = [point for point in points[:commit] if point.kind in ("lock", "query", "execute", "link")]
    return {
        "named": [point for point in points if named.match(point.path)],
        "first": ([point for point in points if lock.match(point.path)] or points)[:1],
        "last lock": gaps[-4:] or points[:commit][-4:] or points[:1],
        "commit": points[commit : commit + 1],
        "later": [
            each.point
            for each in passed[commit + 1 : -1]
            if each.durable or each.point.path.startswith(WORLD)
        ],
        "any": points,
    }


def _rivals(
    model: Model[Any], state: Any, action: Action, timed: bool, single: bool
) -> dict[str, list[Rival]]:
    """Rivals by kind. With `single`, an actor is one process, and so is no rival to itself."""
    rivals: dict[str, list[Rival]] = defaultdict(list)
    if not (alone := _usual(model, state, action)):
        return rivals
    offered = moves(model, state, timed)
    swaps = (
        {action.actor: name, name: action.actor} for name in model.interchangeable if name != action.actor
    )
    twins = [twin for swap in swaps if (twin := mirrored(action, swap)) in offered] if single else [action]
    rivals["same"] = rivals["its twin"] = [(twin,) for twin in twins]
    for other in offered:
        if (
            other == action
            or (single and other.actor == action.actor)
            or not (first := _usual(model, state, other))
        ):
            continue
        if other.verb == "clock":
            if other["to"] == "at":
                rivals["time"].append((other,))
                rivals["time alone"].append((other,))
                for taker in moves(model, first.state, False):
                    before, after = _usual(model, state, taker), _usual(model, first.state, taker)
                    if (
                        taker.actor != action.actor
                        and after
                        and after.writes
                        and not (before and before.writes)
                    ):
                        rivals["takeover"].append((other, taker))
                        rivals["time and takeover"].append((other, taker))
        elif first.writes:
            second, reverse = _usual(model, first.state, action), _usual(model, alone.state, other)
            same = second and reverse and (second.marks, reverse.marks) == (alone.marks, first.marks)
            rivals["independent" if same else "conflict"].append((other,))
            rivals[f"rival {other.verb}"].append((other,))
    return rivals


def _usual(model: Model[Any], state: Any, action: Action) -> End | None:
    return next(iter(ends(model, state, action)), None)
