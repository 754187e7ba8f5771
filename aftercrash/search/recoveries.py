"""The `recovery` and `pairs` tiers: what follows a first fault."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from random import Random
from typing import Any

from aftercrash.api.contract import Action, Model
from aftercrash.execute.faults import faults_at
from aftercrash.oracle.space import moves, usual_end
from aftercrash.search.cases import Case, shared_arguments
from aftercrash.search.crashes import by_path
from aftercrash.search.prices import Prices
from aftercrash.search.survey import Kind, Leftover
from aftercrash.search.trials import PAIRS, RECOVERY, Trial, firsts, in_turn
from aftercrash.traces.trace import (
    CRASH,
    IO_ERROR,
    LEASE_EXPIRY,
    LOST_RESPONSE,
    POWER_LOSS,
    RESTART,
    RETRY,
    TORN_WRITE,
    Fault,
    Point,
    Step,
)


def after_crashes(
    model: Model[Any], kinds: Sequence[Kind], faults: Collection[str], prices: Prices, random: Random
) -> list[Trial]:
    """Each kind of leftover is a new start: its recovery is crashed in turn, and each verb is run from it."""
    seen, groups, timed = set[Hashable](), [], LEASE_EXPIRY in faults
    for kind in _fullest(kinds):
        case = kind.case
        states = (prices.state_before(case), prices.state_after(case))
        for left in _kinds_of_leftover(kind, faults, seen):
            first, state = Step(case.action, left.fault), states[bool(left.shown)]
            # A read may repair what it finds, so it is watched, and crashed if it writes.
            trials = [
                Trial(RECOVERY, case, (first, Step(action)), 2, by_image=True, crashes_last=not writes)
                for action, writes in _followers(model, state, case.action, timed, random)
            ]
            steps = first, Step(RETRY)
            again = Trial(RECOVERY, case, steps, 1 + kind.classes, by_image=True, crashes_last=True)
            trials.insert(0 if left.fault.how == TORN_WRITE else 1, again)
            groups.append(trials)
    return list(in_turn(random.sample(groups, len(groups))))


def after_io_errors(model: Model[Any], kinds: Sequence[Kind], prices: Prices, random: Random) -> list[Trial]:
    """The process lives on, with whatever the failed call left in its memory and its files."""
    groups = []
    for kind in (each for each in _fullest(kinds) if each.writes):
        case, state = kind.case, prices.state_before(kind.case)
        followers = _followers(model, state, case.action, False, random)
        for fault in _io_errors(kind):
            steps = [(Step(case.action, fault), Step(action)) for action, _ in followers]
            groups.append([Trial(RECOVERY, case, each, 3) for each in steps])
    return list(in_turn(random.sample(groups, len(groups))))


def after_restarts(
    model: Model[Any], kinds: Sequence[Kind], surveyed: Sequence[Case], prices: Prices, random: Random
) -> list[Trial]:
    """A start-up may write, as one that compacts its log does. It follows each verb, and the longest trace."""
    cases = firsts((kind.verb, kind.case) for kind in kinds if kind.writes)
    verbs, trials = {case.action.verb for case in cases}, []
    writing = [case for case in surveyed if case.writes and case.action.verb in verbs]
    longest = sorted(writing, key=lambda case: case.depth)[-1:]
    cost = max((kind.classes for kind in kinds), default=0)
    for case in firsts((each.identity, each) for each in (*cases[:1], *longest, *cases)):
        followers = _followers(model, prices.state_after(case), RESTART, False, random)
        # A step that writes might sync what the start-up did not, so one that doesn't is tried too.
        for action in firsts((writes, action) for action, writes in followers):
            steps = Step(case.action), Step(RESTART), Step(action)
            trials.append(Trial(RECOVERY, case, steps, 2 + cost, crashes_last=True))
    return trials


def _fullest(kinds: Sequence[Kind]) -> list[Kind]:
    """One of each verb and write path. A longer request leaves more behind, for a shorter one to trip over."""
    return by_path(sorted(kinds, key=lambda kind: (not kind.case.prefix, -len(repr(kind.case.action)))))


def _kinds_of_leftover(kind: Kind, faults: Collection[str], seen: set[Hashable]) -> list[Leftover]:
    """The first and last with each readback and set of durable files; the last with each set of scratch files."""
    found: dict[Hashable, Leftover] = {}
    for left in (each for each in kind.leftovers if each.fault.kind in faults and kind.path):
        key = (kind.verb if left.group else "", left.shown, left.names, left.fault.how == TORN_WRITE)
        found[key] = found[left.scratch] = left
        if left.group:
            found.setdefault(("first", key), left)
    new = [left for key, left in found.items() if key not in seen]
    seen.update(found)
    return list(dict.fromkeys(new))


def _followers(
    model: Model[Any], state: Any, crashed: Action, timed: bool, random: Random
) -> list[tuple[Action, bool]]:
    """Other requests than the one that crashed, and whether each writes.

    Each verb has its shortest and the one that is most like the crashed one, among those that write if any does.
    """
    options: dict[str, dict[bool, list[Action]]] = defaultdict(lambda: defaultdict(list))
    offered = moves(model, state, timed)
    for action in random.sample(offered, len(offered)):
        is_early = action.verb == "clock" and action["to"] != "past"
        if action != crashed and not is_early and (end := usual_end(model, state, action)):
            options[action.verb][end.writes or action.verb == "clock"].append(action)
    followers = []
    for by_effect in options.values():
        writes = True in by_effect
        actions = sorted(by_effect[writes], key=lambda action: len(repr(action)))
        nearest = max(
            actions, key=lambda action: (action.args != crashed.args, shared_arguments(action, crashed))
        )
        followers += [(action, writes) for action in dict.fromkeys([nearest, actions[0]])]
    return sorted(followers, key=lambda each: not each[1])


def _places(kind: Kind) -> list[Point]:
    """The point at which it commits, and one of each name once something durable has changed."""
    later = firsts((each.point[:2], each.point) for each in kind.points if each.left.group)
    return list(dict.fromkeys([kind.points[kind.commit()].point, *later]))


def _io_errors(kind: Kind) -> list[Fault]:
    names = firsts((each.point[:2], each.point) for each in kind.points if not each.point.on_wire)
    faults = faults_at(IO_ERROR, dict.fromkeys([*_places(kind), *names]))
    return [each for each in faults if each.how != "ENOSPC"]


def pairs(kinds: Sequence[Kind], faults: Collection[str], random: Random) -> list[Trial]:
    """A fault, a retry that says all is well, and then a second fault that shows whether it was."""
    groups = []
    for kind in (each for each in by_path(kinds) if each.writes):
        action, trials = kind.case.action, []
        first_faults = [Fault(LOST_RESPONSE)] if LOST_RESPONSE in faults else []
        if IO_ERROR in faults:
            first_faults += _io_errors(kind)
        if CRASH in faults:
            first_faults += [Fault(CRASH, point) for point in _places(kind) if point.kind == "sync"]
        for fault in first_faults:
            if POWER_LOSS in faults:
                second = Step(RESTART, Fault(POWER_LOSS, how="all"))
                trials.append(Trial(PAIRS, kind.case, (Step(action, fault), Step(RETRY), second), 2))
            if CRASH in faults and fault.kind != CRASH:
                trials.append(Trial(PAIRS, kind.case, (Step(action, fault), Step(RESTART)), 2))
        groups.append(random.sample(trials, len(trials)))
    return list(in_turn(groups))
