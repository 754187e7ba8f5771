"""Runs one given trace for real, on whichever release and backend the bench holds."""

from __future__ import annotations

from typing import NamedTuple

from aftercrash.execute.bench import Bench
from aftercrash.sandbox.stop import Stop
from aftercrash.traces.failure import Event, Sighting, Violated
from aftercrash.traces.trace import REPLY, Trace


class Replay(NamedTuple):
    sighting: Sighting | None
    events: tuple[Event, ...]
    missed: int | None = None
    """The first step that named nothing or whose fault did not fire as planned. If there is one, it is no pass."""


def play(bench: Bench, trace: Trace, empty: bool = True) -> Replay:
    """Run a trace just as it stands."""
    bench.sandbox.watch(bench.sandbox.watched or trace.needs_points())
    execution = bench.fresh(empty, trace.has("power-loss"))
    missed = None
    try:
        bench.set_up(execution, trace.setup)
        for index, step in enumerate(trace.steps):
            execution.run(step)
            fired = execution.trace.steps[-1].fault if step.fault and not execution.missed else None
            moved = (
                step.fault and fired and step.fault.at != REPLY and step.fault.after not in ("", fired.after)
            )
            if missed is None and (execution.missed or moved):
                missed = index
        execution.finish()
    except Violated as violated:
        return Replay(execution.sighting(violated.failure), execution.shown())
    return Replay(None, execution.shown(), missed)


def replay(bench: Bench, trace: Trace, empty: bool = True, since: int = 0) -> Replay:
    """Run a trace. Where a fault's point does not exist here, try the other points of its step."""
    result = play(bench, trace, empty)
    index = result.missed
    if index is None or index < since or not (fault := trace.steps[index].fault):
        return result
    seen: list[Stop] = []
    bench.sandbox.watch(True)
    execution = bench.fresh(empty=False)
    with bench.judging(execution, ends=False):
        bench.set_up(execution, trace.setup)
        for step in trace.steps[:index]:
            execution.run(step)
        execution.run(trace.steps[index]._replace(fault=None), seen.append)
    tried = result
    for stop in _stand_ins(seen, fault.after):
        attempt = replay(bench, trace.but(index, fault._replace(at=stop.point, after="")), False, index + 1)
        if attempt.sighting:
            return attempt
        if attempt.missed is None:
            tried = attempt
    return tried


def _stand_ins(stops: list[Stop], after: str) -> list[Stop]:
    """The points that can leave different stores: each that follows a durable change, and those of the class."""
    edges = [stop for last, stop in zip([None, *stops], stops, strict=False) if last is None or last.durable]
    alike = [stop for stop in edges if after and stop.after == after]
    first_of_kind = {stop.point[:2]: stop for stop in reversed(stops) if not stop.after}
    return list(dict.fromkeys(alike or [*edges, *(() if after else reversed(first_of_kind.values()))]))
