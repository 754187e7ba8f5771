"""Puts the target's answers and its store before the oracle. Each method raises `Violated` on a wrong one."""

from __future__ import annotations

import copy
import traceback
from contextlib import suppress
from typing import Any

from aftercrash.api.contract import Model, Rule
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.calls import Pending
from aftercrash.execute.counts import Counts
from aftercrash.execute.timeline import Timeline
from aftercrash.oracle.oracle import Oracle
from aftercrash.sandbox.call import Call
from aftercrash.sandbox.sandbox import Sandbox
from aftercrash.traces.failure import ANSWERS, READABLE, Failure, Violated, show
from aftercrash.traces.trace import Trace


class RaisedWithNoFault(HarnessError):
    def __init__(self, what: str, traceback: str, trace: Trace) -> None:
        advice = "If the target refuses in this way, catch it and return a reply that the model can judge"
        super().__init__(f"{what}. {advice}.\n{traceback}")
        self.what, self.traceback, self.trace = what, traceback, trace


class Judge:
    def __init__(self, model: Model[Any], sandbox: Sandbox, timeline: Timeline, counts: Counts) -> None:
        self._model, self._sandbox, self._timeline, self._counts = model, sandbox, timeline, counts
        self.oracle = Oracle(model)
        self.view: Any = None
        """The last readback."""

    def copy(self, timeline: Timeline) -> Judge:
        twin = copy.copy(self)
        twin.oracle, twin._timeline = copy.copy(self.oracle), timeline
        return twin

    def says_nothing(self, pending: Pending, overlapped: bool, timed_out: bool) -> bool:
        """Whether an answer leaves the call's outcome unknown, and is allowed to.

        An overlap alone excuses no exception, as production has overlaps all the time. `timed_out` says
        that the call gave up a long wait for one that the harness holds.
        """
        call = pending.call
        if call.is_slip:
            raise HarnessError(
                f"the driver's {call.request.verb} raised{self._timeline.so_far()}. The fault is the "
                f"adapter's own, and says nothing about the target.\n{call.traceback}"
            )
        if call.raised and not (self._timeline.was_hurt() or call.raised == "ProcessExit"):
            what = f"the driver's {call.request.verb} raised{self._timeline.so_far()}"
            raise RaisedWithNoFault(what, call.traceback, self._timeline.trace)
        if pending.disturbed or timed_out:
            return bool(call.raised) or self._model.unsure(call.request, call.reply)
        return overlapped and isinstance(call.reply, dict) and "unknown" in call.reply

    def fails_closed(self, pending: Pending) -> bool:
        """Whether the answer is a refusal that the fault in the call accounts for."""
        request, reply = pending.call.request, pending.call.reply
        return pending.disturbed and self.oracle.end_early(
            pending.number, lambda state: self._model.fails_closed(state, request, reply)
        )

    def answer(self, pending: Pending, overlapped: bool) -> Rule:
        """Judge an answer that claims to say what happened, and return the rule that decided it."""
        call, verb = pending.call, pending.call.request.verb
        if call.raised:
            usual = self.oracle.expectation(pending.number)
            name, expected = (usual.rule.name, show(usual.reply)) if usual else (ANSWERS.name, "a reply")
            got = f"{call.raised}: {call.reply['detail']}"
            raise self._with_damage(call, Failure(name, verb, (f"raised {call.raised}",), expected, got))
        try:
            rule = self.oracle.respond(pending.number, verb, call.reply)
        except Violated as violated:
            if overlapped or self.oracle.expectation(pending.number):
                raise self._with_damage(call, violated.failure) from None
            raise HarnessError(f"Model.step gives no outcome{self._timeline.so_far()}; yield one") from None
        if rule.needs_fault and not self._timeline.was_hurt():
            raise Violated(Failure(rule.name, verb, ("no fault",), "a fault first", show(call.reply)))
        return rule

    def read_back(self, rule: Rule, verb: str, running: list[int]) -> None:
        view, timeline = self._read(verb), self._timeline
        if timeline.events and view != self.view:
            self._counts.readbacks_changed += 1
            if timeline.phase == "step" and timeline.events[-1].request.actor:
                self._counts.writers.add(verb)
        self.view = view
        self._counts.marks.update(self.oracle.readback(view, rule, verb, running))

    def store_is_unchanged(self) -> bool:
        # A store that can't be read is for the readback to report.
        with suppress(Exception):
            return bool(self._sandbox.read() == self.view)
        return False

    def demand_progress(self) -> None:
        states = self.oracle.states()
        for name, promise in self._model.eventually.items():
            if any(map(promise.done, states)):
                self._counts.marks[name] += 1
            elif gate := next(filter(None, map(promise.gate, states)), None):
                self._counts.gates[f"{name}: {gate}"] += 1
            else:
                raise Violated(Failure(name, "recovery", ("not reached",), name, f"stored {show(self.view)}"))

    def _read(self, verb: str) -> Any:
        sandbox, timeline = self._sandbox, self._timeline
        try:
            return sandbox.read()
        except (HarnessError, Unavailable):
            raise
        except Exception as error:
            if isinstance(error, FileNotFoundError) and not timeline.events:
                missing = str(error.filename).removeprefix(f"{sandbox.store.path}/")
                raise HarnessError(
                    f"the reader finds no {missing} after the driver's setup. Keep the store under ctx.store, "
                    "which is the folder that is watched and read"
                ) from None
            if not timeline.was_hurt() or isinstance(error, NameError | AttributeError | ImportError):
                raise HarnessError(
                    f"the reader raised{timeline.so_far()}:\n{traceback.format_exc(-4)}"
                ) from None
            got = f"{type(error).__name__}: {error}".replace(sandbox.data, "")
            wrong = (f"reader raised {type(error).__name__}",)
            raise Violated(Failure(READABLE.name, verb, wrong, "a readable store", got)) from None

    def _with_damage(self, call: Call, failure: Failure) -> Violated:
        """A wrong reply ends its trace. If it is a known one, what else went wrong must not hide behind it."""
        self._sandbox.remember(call)
        try:
            return Violated(failure._replace(stored=self.oracle.misfit(self._sandbox.read())))
        except (HarnessError, Unavailable):
            raise
        except Exception as error:
            return Violated(failure._replace(stored=(f"reader raised {type(error).__name__}",)))
