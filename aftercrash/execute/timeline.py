"""What has happened so far in one trace."""

from __future__ import annotations

from typing import Any

from aftercrash.api.contract import Action
from aftercrash.traces.failure import Event, Failure, Fired, Sighting
from aftercrash.traces.masking import masked
from aftercrash.traces.trace import LEASE_EXPIRY, Fault, Step, Trace


class Timeline:
    """Its fields are replaced and never changed in place, so that a shallow copy is a snapshot."""

    def __init__(self, dsn: str | None) -> None:
        self._dsn = dsn
        self.phase = "setup"
        self.trace = Trace((), ())
        """The steps that did run, with the faults that did fire."""
        self.events: tuple[Event, ...] = ()
        self.faults: frozenset[Fired] = frozenset()
        self.idle: frozenset[int] = frozenset()
        """The steps that changed nothing in the model."""
        self.shortcut = False
        """An image or a snapshot stood in for some of the steps."""

    def add_step(self, action: Action) -> None:
        if self.phase == "setup":
            self.trace = Trace((*self.trace.setup, action), self.trace.steps)
        elif self.phase == "step":
            self.trace = self.trace.then(Step(action))

    def add_event(self, request: Action, note: str = "", resumed: bool = False) -> None:
        self.events += (Event(self.phase, request, note=note, resumed=resumed),)

    def amend(self, **changes: Any) -> None:
        """Fill in the last event."""
        self.events = (*self.events[:-1], self.events[-1]._replace(**changes))

    def add_fault(self, fault: Fault) -> Fired:
        """Note that a fault fired in the last step."""
        fired = Fired(fault.kind, self.events[-1].request.verb, fault.place)
        self.amend(fault=fault)
        self.trace = self.trace.with_fault(len(self.trace.steps) - 1, fault)
        self.faults |= {fired}
        return fired

    def was_hurt(self) -> bool:
        """Whether anything has happened besides calls and the passing of time."""
        return any(fault.kind != LEASE_EXPIRY for fault in self.faults)

    def so_far(self) -> str:
        """The calls, as the end of a sentence."""
        if not self.events:
            return ""
        return f" at the end of {'; '.join(repr(event.request) for event in self.events)}"

    def shown(self) -> tuple[Event, ...]:
        return tuple(each._replace(result=masked(each.result, self._dsn)) for each in self.events)

    def sighting(self, failure: Failure) -> Sighting:
        failure, faults = Failure(*masked(tuple(failure), self._dsn)), tuple(sorted(self.faults, key=str))
        return Sighting(self.trace, failure, faults, self.shown(), self.shortcut, self.idle)
