"""Walks a model alone, with no target."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from aftercrash.api.contract import Action, Model, Outcome
from aftercrash.api.scenario import Start
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.oracle.oracle import MOST_CANDIDATES, marks_of
from aftercrash.traces.trace import CLOCK_MOVES, Trace, clock, seconds_of

LONGEST_ACTION = 200
VETTED = 400
RESERVED = ("clock", "restart", "setup", "preload", "close")


class EndlessAction(HarnessError):
    pass


class End(NamedTuple):
    """Where an action ends when nothing interrupts it."""

    state: Any
    request: Action
    marks: frozenset[str]
    writes: bool
    reply: Any = None
    atomic_steps: int = 1


def moves(model: Model[Any], state: Any, timed: bool) -> list[Action]:
    """The model's actions and the clock's, in an order that no hash seed can change."""
    deadlines = sorted(model.deadlines(state)) if timed else ()
    return [
        *sorted(model.actions(state), key=repr),
        *(clock(label, to) for label in deadlines for to in CLOCK_MOVES),
    ]


def ends(model: Model[Any], state: Any, action: Action) -> list[End]:
    """Each way that an action can end, the usual one first."""
    return list(_ends(model, state, action))


def usual_end(model: Model[Any], state: Any, action: Action) -> End | None:
    return next(_ends(model, state, action), None)


def _ends(model: Model[Any], state: Any, action: Action) -> Iterator[End]:
    if action.verb == "clock":
        if seconds := seconds_of(action, model.deadlines(state)):
            yield End(model.elapse(state, seconds), action, frozenset(), False)
        return
    request = model.bind(state, action)
    if not request:
        return
    marks = {0: frozenset[str]()}
    for before, step, outcome, taken in atomic_steps(model, state, request, alone=True):
        marks[taken] = marks[taken - 1] | marks_of(model, before, step, outcome)
        if not outcome.then:
            yield End(outcome.state, request, marks[taken], outcome.state != state, outcome.reply, taken)


def atomic_steps(
    model: Model[Any], state: Any, step: Action, alone: bool = False, taken: int = 1
) -> Iterator[tuple[Any, Action, Outcome[Any], int]]:
    """Each step that a request can take when nothing interrupts it, depth first, the usual way first.

    It gives the state before the step, the step, its outcome, and how many steps are taken by then.
    With `alone`, it leaves out the outcomes that need another call in flight.
    """
    if taken > LONGEST_ACTION:
        raise EndlessAction(f"the `then` chain of {step} does not end within {LONGEST_ACTION} steps")
    for outcome in model.step(state, step):
        if alone and outcome.rule.needs_overlap:
            continue
        yield state, step, outcome, taken
        if outcome.then:
            yield from atomic_steps(model, outcome.state, outcome.then, alone, taken + 1)


def drift(model: Model[Any], states: Iterable[Any]) -> list[Any]:
    """The states, and all that background steps lead to."""
    found = list(dict.fromkeys(states))
    seen = set(found)
    for state in found:
        for after in model.background(state):
            if after not in seen:
                seen.add(after)
                found.append(after)
        if len(found) > MOST_CANDIDATES:
            raise Unavailable(f"Model.background leads to more than {MOST_CANDIDATES} states; bound it")
    return found


def origin(model: Model[Any], start: Start) -> Any:
    """The state in which a set-up usually ends."""
    state = model.initial()
    for action in start.actions:
        if not (reached := ends(model, state, action)):
            raise HarnessError(f"the model has no outcome for {action}, in the set-up {start.name!r}")
        state = reached[0].state
    return state


def mirrored(value: Any, swap: Mapping[str, str]) -> Any:
    """A state or an action with two names exchanged."""
    if isinstance(value, str):
        return swap.get(value, value)
    if isinstance(value, Action):
        args = {name: mirrored(item, swap) for name, item in value.args.items()}
        return Action(value.verb, mirrored(value.actor, swap), **args)
    if isinstance(value, tuple | frozenset):
        items = [mirrored(item, swap) for item in value]
        return getattr(value, "_make", type(value))(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        changes = {each.name: mirrored(getattr(value, each.name), swap) for each in dataclasses.fields(value)}
        return dataclasses.replace(value, **changes)
    return value


def vet(model: Model[Any], starts: Sequence[Start]) -> None:
    """Try a model's first transitions for the mistakes that would make every verdict meaningless."""
    _hashable(model.initial(), "Model.initial")
    _vet_steps(model, starts)
    if model.strategies:
        _vet_strategies(model, starts)


def _vet_strategies(model: Model[Any], starts: Sequence[Start]) -> None:
    """A strategy for a mistyped name would never be used, and the search would pass without it."""
    if not all(isinstance(given, Mapping) for given in model.strategies.values()):
        raise HarnessError('write Model.strategies by verb and argument, as in {"put": {"text": st.text()}}')
    missing = {(verb, name) for verb, given in model.strategies.items() for name in given}
    offered: set[tuple[str, str]] = set()
    states = drift(model, [origin(model, start) for start in starts])
    seen = set(states)
    for state in states:
        for action in model.actions(state):
            offered |= {(action.verb, name) for name in action.args}
            found = set(drift(model, (end.state for end in ends(model, state, action)))) - seen
            seen |= found
            states += found
        if missing <= offered or len(seen) > MOST_CANDIDATES:
            break
    for verb, name in sorted(missing - offered):
        real = ", ".join(f"{verb}.{name}" for verb, name in sorted(offered)) or "none"
        raise HarnessError(
            f"Model.strategies names {verb}.{name}, but the arguments of the actions are: {real}"
        )


def _vet_steps(model: Model[Any], starts: Sequence[Start]) -> None:
    states, most = [model.initial()], VETTED
    for state in states:
        for action in model.actions(state):
            sendable(action)
            if request := model.bind(state, action):
                sendable(request)
                states += [
                    each.state for each in _outcomes(model, state, request) if each.state not in states
                ]
            if (most := most - 1) < 0:
                return
        if len(states) == 1:
            states += [origin(model, start) for start in starts if start.actions]


def _outcomes(model: Model[Any], state: Any, request: Action) -> list[Outcome[Any]]:
    before = repr(state), repr(getattr(state, "__dict__", None))
    first, again = _stepped(model, state, request), _stepped(model, state, request)
    if before != (repr(state), repr(getattr(state, "__dict__", None))):
        raise HarnessError(
            f"Model.step changed its state in place for {request}; return a new one, as with `_replace`"
        )
    for outcome in first:
        _hashable(outcome.state, f"Model.step for {request}")
    if [(each.state, repr(each.reply)) for each in first] != [
        (each.state, repr(each.reply)) for each in again
    ]:
        raise HarnessError(
            f"Model.step gave different outcomes for {request} in one state; yield every allowed outcome, "
            "and keep counters and clocks in the state"
        )
    return first


def _stepped(model: Model[Any], state: Any, request: Action) -> list[Outcome[Any]]:
    given: Any = model.step(state, request)
    outcomes = [None] if given is None or isinstance(given, Outcome) else list(_and_returned(given))
    if not all(isinstance(each, Outcome) for each in outcomes):
        raise HarnessError(
            f"Model.step gave no series of outcomes for {request}; write `yield Outcome(state, reply)`"
        )
    return cast("list[Outcome[Any]]", outcomes)


def _and_returned(outcomes: Any) -> Iterator[Any]:
    """A generator's `return Outcome(...)` would be lost in silence, so it is turned into a misfit."""
    if (yield from outcomes) is not None:
        yield None


def _hashable(state: Any, where: str) -> None:
    try:
        hash(state)
    except TypeError as error:
        raise HarnessError(
            f"the state from {where} is not hashable ({error}); use a NamedTuple of tuples and frozensets"
        ) from None


def sendable(action: Any) -> None:
    if not isinstance(action, Action):
        raise HarnessError(f"{action!r} is not an action; write Action('verb', 'actor', name=value)")
    if action.verb in RESERVED or not action.actor:
        raise HarnessError(f"{action!r} needs an actor, and a verb other than {', '.join(RESERVED)}")
    try:
        hash(action)
        json.dumps(action.args, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise HarnessError(
            f"{action!r} can't be saved in a trace ({error}); use strings, numbers, bools, None and tuples of those"
        ) from None


def vet_trace(model: Model[Any], trace: Trace) -> None:
    """Refuse an edited trace whose actions the model can't read, before the target is blamed for one."""
    state = model.initial()
    for index, action in enumerate((*trace.setup, *(step.action for step in trace.steps))):
        if not action.actor and action.verb != "clock":
            continue
        for name, value in action.args.items():
            usual = [each.get(name) for each in model.actions(state) if each.verb == action.verb]
            shapes = {isinstance(each, tuple) for each in usual if each is not None}
            if value is not None and shapes and isinstance(value, tuple) not in shapes:
                raise HarnessError(
                    f"`{name}` in the step {action!r} must {'' if True in shapes else 'not '}be a list"
                )
        try:
            reached = ends(model, state, action)
        except (LookupError, TypeError, ValueError, AttributeError, StopIteration, RuntimeError) as error:
            raise HarnessError(f"the model does not understand the step {action!r} ({error!r})") from None
        if not reached and index < len(trace.setup):
            raise HarnessError(
                f"the set-up step {action!r} names something that does not exist at that point"
            )
        state = reached[0].state if reached else state
