"""A finding, as the report holds it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from aftercrash.execute.job import Job
from aftercrash.traces.counterexample import Counterexample, SavedFault, Signature
from aftercrash.traces.failure import Event, Sighting, show
from aftercrash.traces.trace import RESTART


class Line(BaseModel):
    """One line of a timeline."""

    phase: str
    actor: str
    action: str
    result: str
    fault: str = ""
    injected: SavedFault | None = None
    """The same fault, as data."""
    seconds: int | None = None
    """For a move of the clock, the trace's time after it."""


class Finding(BaseModel):
    property: str
    known: bool
    steps: int
    """The lines of the timeline past the set-up, those of the final recovery included."""
    reduced_from: int
    minimal: bool
    reproduced: tuple[int, int]
    file: str = ""
    command: str = ""
    """Repeats it, from the folder that holds the report."""
    expected: str
    got: str
    timeline: list[Line]
    recorded_as: str = ""
    """The name of its record. If the finding is not known, that record says that it was fixed."""
    summary: str = ""
    counterexample: Counterexample
    """Its `also` holds the signature of every other symptom."""
    symptoms: list[Finding] = []
    """Other ways in which the same cause showed."""
    change: Literal["introduced", "unchanged", "fixed", "undetermined"] | None = None
    id: str = ""
    """Names it in a file of accepted changes."""
    accepted: str = ""
    """The reason that such a file gives."""
    other_side: str = ""
    """Why its change is undetermined."""

    def signature(self) -> Signature:
        assert self.counterexample.failure
        return self.counterexample.failure

    def is_violation(self) -> bool:
        return not self.known and self.reproduced[0] > 0

    def add_signatures(self, signatures: Sequence[Signature]) -> None:
        saved = self.counterexample
        others = {*saved.also, *signatures} - {saved.failure}
        self.counterexample = saved.model_copy(update={"also": tuple(sorted(others, key=repr))})


def describe(
    job: Job, sighting: Sighting, reproduced: tuple[int, int], reduced_from: int = 0, minimal: bool = False
) -> Finding:
    return Finding(
        property=sighting.failure.property,
        known=False,
        steps=sighting.length(),
        reduced_from=max(reduced_from, sighting.length()),
        minimal=minimal,
        reproduced=reproduced,
        expected=sighting.failure.expected,
        got=sighting.failure.got,
        timeline=timeline(sighting.events),
        counterexample=Counterexample.of(sighting, job.source.name, job.backend, job.installed.version),
    )


def timeline(events: Sequence[Event]) -> list[Line]:
    lines = []
    for index, event in enumerate(events):
        request, fault = event.request, event.fault
        action, result = _action(event, events[:index]), event.note or show(event.result)
        line = Line(phase=event.phase, actor=request.actor, action=action, result=result)
        if fault:
            line.fault, line.injected = fault.name if request == RESTART else str(fault), SavedFault.of(fault)
        if request.verb == "clock":
            line.seconds = request["t"]
        lines.append(line)
    return lines


def _action(event: Event, earlier: Sequence[Event]) -> str:
    """A request in words. One that was sent before is named only as far as is needed to tell which."""
    request = event.request
    if request.verb == "clock":
        return f"clock → t+{request['t']}"
    if not request.actor or all(each.request != request for each in earlier):
        return str(request).removesuffix("()")
    if any(each.request.verb == request.verb and each.request != request for each in earlier):
        return f"{request} {'goes on' if event.resumed else 'again'}"
    return f"that {request.verb} goes on" if event.resumed else f"the same {request.verb} again"
