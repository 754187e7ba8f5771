"""Asks whether another target has a failure, by running its trace there. The model judges; never the first target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from aftercrash.execute.bench import Bench
from aftercrash.execute.play import replay
from aftercrash.findings.confirm import TRIES_IF_FLAKY
from aftercrash.findings.finding import Finding
from aftercrash.oracle.space import vet_trace
from aftercrash.traces.counterexample import Counterexample, Signature
from aftercrash.traces.failure import Key, Sighting
from aftercrash.traces.trace import REPLY, Point, Trace

NOWHERE = Point("nowhere")


class Suspect(NamedTuple):
    trace: Trace
    key: Key
    """The failure's key, with all that was wrong in the store."""
    phases: tuple[str, ...]
    """Of each event, up to the one that failed."""
    flaky: bool = False

    @classmethod
    def of(cls, seen: Finding | Sighting) -> Suspect:
        if isinstance(seen, Finding):
            phases, (count, times) = tuple(each.phase for each in seen.timeline), seen.reproduced
            return cls(seen.counterexample.trace(), _whole_key(seen.signature()), phases, count < times)
        return cls(seen.trace, _whole_key(Signature.of(seen)), tuple(each.phase for each in seen.events))


class Answer(NamedTuple):
    has: bool | None
    """None if the target can't be judged on the trace."""
    why: str = ""


def _whole_key(signature: Signature) -> Key:
    name, action, wrong = signature.key()
    return name, action, wrong + signature.stored


def probe(bench: Bench, suspect: Suspect, every_point: bool = False) -> Answer:
    """The defect may only have moved. So a fault also tries the other points of its class, or `every_point`."""
    for _ in range(TRIES_IF_FLAKY if suspect.flaky else 1):
        outcome = replay(bench, suspect.trace)
        if outcome.sighting:
            return _likeness(suspect, outcome.sighting)
        if outcome.missed is not None:
            return Answer(None, f"step {outcome.missed + 1} of the trace can't be run there")
    for index, (_, fault) in enumerate(suspect.trace.steps):
        if fault and fault.at != REPLY and (every_point or fault.after):
            anywhere = fault._replace(at=NOWHERE, after="" if every_point else fault.after)
            moved = replay(bench, suspect.trace.with_fault(index, anywhere), empty=False).sighting
            if moved and Suspect.of(moved).key == suspect.key:
                return Answer(True)
    return Answer(False)


def _likeness(suspect: Suspect, met: Sighting) -> Answer:
    further, key = len(met.events) - len(suspect.phases), Suspect.of(met).key
    if key == suspect.key:
        return Answer(True)
    if key[:2] == suspect.key[:2] and not further:
        # Damage that the other side lacks may be a second defect at the same step.
        covered = set(suspect.key[2]) <= set(key[2])
        return (
            Answer(True) if covered else Answer(None, f"the step fails differently there: {met.failure.got}")
        )
    if further > 0 and suspect.phases[-1] != "recovery" and not any(step.fault for step in met.trace.steps):
        return Answer(False)
    return Answer(None, f"the trace breaks another property there: {met.failure.property}")


def absent_from(baseline: Bench, record: Counterexample, sightings: Sequence[Sighting]) -> list[Sighting]:
    """The sightings that look like a record's defect, though the baseline has that defect and passes them."""
    vet_trace(baseline.model, record.trace())
    if not replay(baseline, record.trace()).sighting:
        return []
    in_time = (each for each in sightings if not baseline.past_deadline())
    return [each for each in in_time if probe(baseline, Suspect.of(each)).has is False]
