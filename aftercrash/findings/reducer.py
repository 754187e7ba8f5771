"""Runs the attempts of a reduction on the real target."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from aftercrash.execute.bench import Bench
from aftercrash.execute.faults import KINDS
from aftercrash.execute.play import play, points_of, replay
from aftercrash.findings.causes import culprits
from aftercrash.findings.reduce import (
    reductions,
    rewritten,
    with_fewer_faults,
    with_milder_faults,
)
from aftercrash.traces.counterexample import Signature
from aftercrash.traces.failure import HANGS, Sighting
from aftercrash.traces.trace import LOST_RESPONSE, Point, Trace

MOST_NEARBY = 12
HANG_PATIENCE = 8


class Reducer:
    """Reduces within the bench's deadline. It remembers its attempts, which many sightings have in common."""

    def __init__(self, bench: Bench, damage: Collection[str] = (), tries: int = 1) -> None:
        self._bench, self._tries = bench, tries
        self.damage = set(damage)
        """What must stay wrong in the store."""
        self.cut_short = False
        self._attempts: dict[Trace, Sighting | None] = {}
        self._missed: set[Trace] = set()
        """The attempts in which a fault did not find its point."""

    def attempt(self, trace: Trace) -> Sighting | None:
        if trace not in self._attempts:
            for _ in range(self._tries):
                if self._bench.past_deadline():
                    self.cut_short = True
                    return None
                played = play(self._bench, trace, empty=False)
                self._attempts[trace] = played.sighting
                if played.missed is not None and trace.steps[played.missed].fault:
                    self._missed.add(trace)
                if self._attempts[trace]:
                    break
        found = self._attempts[trace]
        return found if found and self.damage <= set(found.failure.stored) else None

    def _attempt_nearby(self, trace: Trace) -> Sighting | None:
        """Without a restart or another fault before it, a step may have other points."""
        if not self.attempt(trace) and trace in self._missed and not self._bench.past_deadline():
            self._missed.remove(trace)
            self._attempts[trace] = replay(self._bench, trace, empty=False).sighting
        return self.attempt(trace)

    def forms(self, sighting: Sighting) -> list[Sighting]:
        """A sighting and its ever smaller forms."""
        with self._impatient(sighting):
            return [sighting, *reductions(sighting, self.attempt)]

    def fewer_faults(self, sighting: Sighting) -> Sighting:
        with self._impatient(sighting):
            return rewritten(sighting, self._attempt_nearby, with_fewer_faults)

    def milder_faults(self, sighting: Sighting) -> Sighting:
        allowed = {*self._bench.job.faults, *sighting.trace.fault_kinds()}

        def forms(trace: Trace) -> Iterator[Trace]:
            return (each for each in with_milder_faults(trace) if each.fault_kinds() <= allowed)

        with self._impatient(sighting):
            return rewritten(sighting, self.attempt, forms)

    def nearby(self, sighting: Sighting) -> Iterator[Sighting]:
        """The same failure with a fault moved to the classes of point next to its own, as far as it lasts."""
        trace = sighting.trace
        for index, (_, fault) in enumerate(trace.steps):
            if not fault or fault.kind == LOST_RESPONSE or sighting.failure.wrong == HANGS:
                continue
            if self._bench.past_deadline():
                return
            first_of_class: dict[str, Point] = {}
            for each in points_of(self._bench, trace, index):
                if KINDS[fault.kind].fits(each.point) and fault.how in KINDS[fault.kind].forms(each.point):
                    first_of_class.setdefault(each.after, each.point)
            if fault.after not in first_of_class:
                continue
            points, own = list(first_of_class.values()), list(first_of_class).index(fault.after)
            for side in (points[:own][::-1], points[own + 1 :]):
                for point in side[:MOST_NEARBY]:
                    moved = self.attempt(trace.with_fault(index, fault._replace(at=point, after="")))
                    if not moved or moved.failure.key() != sighting.failure.key():
                        break
                    if culprits(Signature.of(moved)) == culprits(Signature.of(sighting)):
                        yield moved

    @contextmanager
    def _impatient(self, sighting: Sighting) -> Iterator[None]:
        sandbox = self._bench.sandbox
        usual = sandbox.patience
        if sighting.failure.wrong == HANGS:
            sandbox.patience = min(usual, HANG_PATIENCE)
        try:
            yield
        finally:
            sandbox.patience = usual
