"""Makes a failing trace minimal: no single step or fault can be removed and keep the same failure."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from aftercrash.finding import Sighting
from aftercrash.trace import Step, Trace

Attempt = Callable[[Trace], Sighting | None]


def reductions(sighting: Sighting, attempt: Attempt) -> Iterator[Sighting]:
    """Ever smaller sightings of the same failure. The last is minimal, and any can be kept if time runs out."""
    tried = {sighting.trace}
    pending = _smaller(sighting, _guesses(sighting), len(sighting.trace.steps) // 2)
    while found := next(pending, None):
        trace, size = found
        if trace in tried:
            continue
        tried.add(trace)
        if (result := attempt(trace)) and result.failure.key() == sighting.failure.key():
            tried.add(result.trace)
            yield result
            pending = _smaller(
                result,
                _guesses(result) if size < 0 else [],
                size if size > 0 else len(result.trace.steps) // 2,
            )


def _guesses(sighting: Sighting) -> list[Trace]:
    """Most steps of a long trace changed nothing, and most of its faults did no harm."""
    setup, steps = sighting.trace
    busy = tuple(step for index, step in enumerate(steps) if index not in sighting.idle or step.fault)
    return [Trace(setup, tuple(Step(step.action) for step in each)) for each in (busy, steps)] + [
        Trace(setup, busy)
    ]


def _smaller(sighting: Sighting, guesses: list[Trace], size: int) -> Iterator[tuple[Trace, int]]:
    """Each smaller trace to try, with the size of the run of steps that it drops."""
    yield from ((guess, -1) for guess in guesses)
    setup, steps = trace = sighting.trace
    size = max(1, min(size, len(steps) // 2))
    while size:
        # The last step is most often the one that fails, so runs end before it.
        for end in [*range(len(steps) - 1, 0, -size), *[len(steps)] * (size == 1)]:
            yield Trace(setup, steps[: max(0, end - size)] + steps[end:]), size
        size //= 2
    yield from ((trace.but(index, None), 1) for index, step in enumerate(steps) if step.fault)
    yield from (
        (Trace(setup[:index] + setup[index + 1 :], steps), 1) for index in reversed(range(len(setup)))
    )
