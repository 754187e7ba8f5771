"""Makes a failing trace minimal: no single step or fault can be removed and keep the same failure."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from aftercrash.traces.failure import Sighting
from aftercrash.traces.trace import Step, Trace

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
    yield from ((trace.but(index, None), 1) for index, step in enumerate(steps) if step.fault)
    yield from ((Trace(setup[:n] + setup[n + 1 :], steps), 1) for n in reversed(range(len(setup))))
    yield from ((each, 1) for each in unlikely)


def _within(part: Trace, whole: Trace) -> bool:
    rest = iter(whole.steps)
    return part.setup == whole.setup and all(step in rest for step in part.steps)
