"""Makes a failing trace minimal: no single step or fault can be removed and keep the same failure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from aftercrash.traces.failure import Sighting
from aftercrash.traces.trace import (
    CLOCK_MOVES,
    CONTINUE,
    CRASH,
    LOST_RESPONSE,
    PAUSE,
    RESTART,
    RETRY,
    Step,
    Trace,
    aims_at_deadline,
)

Attempt = Callable[[Trace], Sighting | None]


def reductions(sighting: Sighting, attempt: Attempt) -> Iterator[Sighting]:
    """Ever smaller sightings of the same failure. The last is minimal, and any can be kept if time runs out."""
    passed: list[Trace] = []
    best, size = sighting, None
    while True:
        for trace, dropped in _smaller(best, size, passed):
            if trace == best.trace or trace in passed:
                continue
            if (result := attempt(trace)) and result.failure.key() == sighting.failure.key():
                best, size = result, dropped
                yield best
                break
            passed.append(trace)
        else:
            return


def rewritten(sighting: Sighting, attempt: Attempt, forms: Callable[[Trace], Iterable[Trace]]) -> Sighting:
    """Take one of a trace's simpler forms after another, for as long as one fails in the same way."""
    for trace in forms(sighting.trace):
        result = attempt(trace)
        if result and result.trace != sighting.trace and result.failure.accounts_for(sighting.failure):
            return rewritten(result, attempt, forms)
    return sighting


def with_fewer_faults(trace: Trace) -> Iterator[Trace]:
    """The trace less one of its faults. Restarts and moves of the clock count as faults."""
    for index, (action, fault) in enumerate(trace.steps):
        if fault:
            yield trace.with_fault(index, None)
        elif action == RESTART or action.verb == "clock":
            yield trace.replacing(index)


def with_milder_faults(trace: Trace) -> Iterator[Trace]:
    """The trace with a fault replaced by part of what it does. A fault may matter only for that part."""
    for index, (action, fault) in enumerate(trace.steps):
        if not fault:
            continue
        if len(trace.steps) > 1:
            yield trace.replacing(index)
        if action not in (RESTART, RETRY, CONTINUE):
            yield from _sent_later(trace, index)
        # The time that a fault takes may be what carries the clock over a deadline.
        yield from other_sides(trace.with_fault(index, None))
        # A store that is wrong at this point is wrong after a plain crash there.
        if action != RESTART and fault.kind != LOST_RESPONSE and (fault.kind, fault.how) != (CRASH, ""):
            yield trace.with_fault(index, fault._replace(kind=CRASH, how=""))


def other_sides(trace: Trace) -> Iterator[Trace]:
    """The trace with one move of the clock ending on another side of its deadline."""
    for index, step in enumerate(trace.steps):
        if aims_at_deadline(step.action):
            sides = (side for side in CLOCK_MOVES if side != step.action["to"])
            yield from (trace.replacing(index, Step(step.action.but(to=side))) for side in sides)


def _sent_later(trace: Trace, index: int) -> Iterator[Trace]:
    """A step with no fault, taken where it went on or was retried: only there, and then in both places."""
    action, fault = trace.steps[index]
    sequel = CONTINUE if fault and fault.kind == PAUSE else RETRY
    later = next((at for at in range(index + 1, len(trace.steps)) if trace.steps[at].action == sequel), None)
    if later is None:
        twice = trace.then(Step(action))
    else:
        twice = trace.replacing(later, Step(action, trace.steps[later].fault))
    yield twice.replacing(index)
    if sequel == RETRY:
        yield twice.with_fault(index, None)


def _guesses(sighting: Sighting) -> list[Trace]:
    """Most steps of a long trace changed nothing, and most of its faults did no harm."""
    setup, steps = sighting.trace
    busy = tuple(step for index, step in enumerate(steps) if index not in sighting.idle or step.fault)
    return [Trace(setup, tuple(Step(step.action) for step in each)) for each in (busy, steps)] + [
        Trace(setup, busy)
    ]


def _smaller(sighting: Sighting, size: int | None, passed: list[Trace]) -> Iterator[tuple[Trace, int | None]]:
    """Each smaller trace to try, with the size of the run of steps that it drops. Guesses come first."""
    setup, steps = trace = sighting.trace
    if size is None:
        yield from ((guess, None) for guess in _guesses(sighting))
    size, unlikely = max(1, min(size or len(steps), len(steps) // 2)), []
    # A step that failed is needed. A failure in the recovery may need none of the last steps.
    last = len(steps) - bool(sighting.events and sighting.events[-1].phase == "step")
    while size:
        for end in range(last, 0, -size):
            shorter = Trace(setup, steps[: max(0, end - size)] + steps[end:])
            # Part of a trace that passed will most likely pass, so it is tried only to be sure of the minimum.
            if not any(_within(shorter, each) for each in passed):
                yield shorter, size
            elif size == 1:
                unlikely.append(shorter)
        size //= 2
    yield from ((trace.with_fault(index, None), 1) for index, step in enumerate(steps) if step.fault)
    yield from ((Trace(setup[:n] + setup[n + 1 :], steps), 1) for n in reversed(range(len(setup))))
    yield from ((each, 1) for each in unlikely)


def _within(part: Trace, whole: Trace) -> bool:
    rest = iter(whole.steps)
    return part.setup == whole.setup and all(step in rest for step in part.steps)
