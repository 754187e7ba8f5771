"""Runs one given trace for real, on whichever release and backend the bench holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from aftercrash.execute.bench import Bench
from aftercrash.execute.execution import Passed, StepRecord
from aftercrash.traces.failure import Event, Sighting
from aftercrash.traces.trace import REPLY, Point, Step, Trace


class Played(NamedTuple):
    sighting: Sighting | None
    events: tuple[Event, ...]
    records: list[StepRecord]
    missed: int | None = None
    """The first step that named nothing or whose fault did not fire as planned. If there is one, it is no pass."""

    def why_missed(self, trace: Trace) -> str:
        assert self.missed is not None
        action, fault = trace.steps[self.missed]
        why = "its fault did not fire at any point" if fault else "what it names does not exist here"
        return f"step {self.missed + 1} of the file, {action}: {why}"


def play(bench: Bench, trace: Trace, empty: bool = True, points: bool = False) -> Played:
    """Run a trace just as it stands, and then the recovery. With `points`, its records hold their points."""
    bench.sandbox.watch(bench.sandbox.watched or points or trace.needs_points())
    execution = bench.fresh(empty, trace.loses_power())
    execution.notes_points = points
    records = execution.play(trace)
    execution.recover()
    events = execution.timeline.shown()
    if execution.failure:
        return Played(execution.sighting(), events, records)
    missed = (index for index, record in enumerate(records) if not _as_planned(trace.steps[index], record))
    return Played(None, events, records, next(missed, None))


def replay(bench: Bench, trace: Trace, empty: bool = True, since: int = 0) -> Played:
    """Run a trace. Where a fault's point does not exist here, try the other points of its step."""
    played = play(bench, trace, empty)
    index = played.missed
    if index is None or index < since or not (fault := trace.steps[index].fault):
        return played
    for point in _stand_ins(points_of(bench, trace, index), fault.after):
        attempt = replay(bench, trace.with_fault(index, fault._replace(at=point, after="")), False, index + 1)
        if attempt.sighting:
            return attempt
        if attempt.missed is None:
            played = attempt
    return played


def points_of(bench: Bench, trace: Trace, index: int) -> list[Passed]:
    """The points that one step of a trace passes when it has no fault."""
    unhurt = Trace(trace.setup, trace.steps[:index]).then(Step(trace.steps[index].action))
    records = play(bench, unhurt, empty=False, points=True).records
    return records[index].own_points() if index < len(records) else []


def _as_planned(step: Step, record: StepRecord) -> bool:
    if not step.fault:
        return record.ran
    if not record.fault:
        return False
    return step.fault.at == REPLY or step.fault.after in ("", record.fault.after)


def _stand_ins(passed: Sequence[Passed], after: str) -> list[Point]:
    """The points that can leave different stores: each that follows a durable change, and those of the class."""
    edges = [each for index, each in enumerate(passed) if index == 0 or passed[index - 1].durable]
    if after:
        return [each.point for each in [each for each in edges if each.after == after] or edges]
    first_of_kind: dict[tuple[str, str], Passed] = {}
    for each in passed:
        if not each.after and each.point.kind != "open":
            first_of_kind.setdefault((each.point.kind, each.point.path), each)
    return list(dict.fromkeys(each.point for each in (*edges, *first_of_kind.values())))
