"""What has happened so far in one trace."""

from __future__ import annotations

from typing import Any

from aftercrash.api.contract import Action
from aftercrash.execute.tally import Tally, digest
from aftercrash.traces.failure import Event, Failure, Sighting
from aftercrash.traces.masking import masked
from aftercrash.traces.trace import REPLY, Fault, Step, Trace


class History:
    """Its fields are replaced and never changed in place, so that a shallow copy is a snapshot."""

    def __init__(self, tally: Tally, dsn: str | None) -> None:
        self.tally, self._dsn = tally, dsn
        self.view: Any = None
        """The last readback."""
        self.phase = "setup"
        self.trace = Trace((), ())
        """The steps that did run, with the faults that did fire."""
        self.events: tuple[Event, ...] = ()
        self.faults: frozenset[str] = frozenset()
        self.idle: frozenset[int] = frozenset()
        self.shortcut = False
        self.crash_state = b""
        """Names the crashes so far. A real kill counts as the first image of its class, so none counts twice."""
        self._subject: tuple[Any, Action] | None = None

    def sighting(self, failure: Failure) -> Sighting:
        failure, faults = Failure(*masked(tuple(failure), self._dsn)), tuple(sorted(self.faults))
        return Sighting(self.trace, failure, faults, self.shown(), self.shortcut, self.idle)

    def shown(self) -> tuple[Event, ...]:
        return tuple(each._replace(result=masked(each.result, self._dsn)) for each in self.events)

    def observed(self) -> tuple[Any, Any]:
        """The last reply and readback."""
        return masked(self.events[-1].result, self._dsn), masked(self.view, self._dsn)

    def _record(self, step: Step) -> None:
        self.tally.counts["steps"] += 1
        setup, steps = self.trace
        if self.phase == "setup":
            self.trace = Trace((*setup, step.action), steps)
        elif self.phase == "step":
            self.trace = Trace(setup, (*steps, step))

    def _log(self, request: Action, note: str = "") -> None:
        self.events += (Event(self.phase, request, note=note),)

    def _amend(self, **changes: Any) -> None:
        self.events = (*self.events[:-1], self.events[-1]._replace(**changes))

    def _fired(self, fault: Fault) -> None:
        verb, tally = self.events[-1].request.verb, self.tally
        self._amend(fault=fault)
        self.trace = self.trace.but(len(self.trace.steps) - 1, fault)
        where = f"after {fault.after}" if fault.after else "before any write"
        if fault.kind == "lost-response":
            where = "to the caller" if fault.at == REPLY else f"to {fault.at.kind} {fault.at.path}"
        self.faults |= {f"{fault.kind} in {verb}, {where}"}
        tally.fired[fault.kind] += 1
        tally.points[verb, fault.kind, where] += 1
        if fault.kind in ("crash", "power-loss") and verb != "restart":
            how = fault.how * (fault.kind != "crash")
            self.crash_state = digest(self.crash_state, self._subject, fault.kind, how, fault.after)

    def _was_hurt(self) -> bool:
        return bool(self.faults - {"lease-expiry"})

    def _so_far(self) -> str:
        return (
            f" at the end of {'; '.join(repr(event.request) for event in self.events)}" if self.events else ""
        )
