"""Runs the steps of one trace on the real target, injects their faults, and has the oracle judge each."""

from __future__ import annotations

import copy
import errno
import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from aftercrash.api.contract import Action, Rule
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.execute.disturb import disturb
from aftercrash.execute.history import History
from aftercrash.execute.tally import digest
from aftercrash.oracle.oracle import Oracle
from aftercrash.sandbox.files import folder
from aftercrash.sandbox.files.seccomp import FileStop
from aftercrash.sandbox.fork_server import Call
from aftercrash.sandbox.points import globs
from aftercrash.sandbox.sandbox import Hung, Image
from aftercrash.sandbox.stop import Stop
from aftercrash.traces import failure as finding
from aftercrash.traces.failure import Failure, Violated, show
from aftercrash.traces.trace import CONTINUE, REPLY, RESTART, RETRY, Fault, Step, seconds_of

if TYPE_CHECKING:
    from aftercrash.execute.bench import Bench

Observer = Callable[[Stop], None]


class Pending(NamedTuple):
    """A call that has not answered: held at `stop`, or else blocked behind one that is."""

    number: int
    call: Call
    stop: Stop | None = None
    since: int = 0


class Execution(History):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench.tally, bench.job.dsn)
        self.bench, self.model, self.sandbox = bench, bench.model, bench.sandbox
        self.oracle = Oracle(bench.model)
        self.step_began = time.monotonic()
        self.missed = False
        """The last step named nothing, or its fault did not fire."""
        self._calls = 0
        self._unanswered: tuple[Action, ...] = ()
        self._pending: tuple[Pending, ...] = ()
        self._orphans: tuple[int, ...] = ()
        """Calls that lost their caller, but that a living helper of the target may still finish."""
        self._dormant: tuple[int, ...] = ()
        """Calls whose commit SQLite may have written and not published. A restart would bring it to light."""

    def copy(self) -> Execution:
        twin = copy.copy(self)
        twin.oracle = copy.copy(self.oracle)
        return twin

    def run(self, step: Step, observe: Observer | None = None) -> None:
        """Take one step, or raise `Violated`. `observe` sees the target at each point."""
        action, before = step.action, self.oracle.candidates
        self.missed, self.step_began = False, time.monotonic()
        try:
            if action.verb == "clock":
                self._move_clock(action)
            elif action == RESTART:
                self._record(Step(action))
                self._die(None, step.fault, Stop())
            elif action == CONTINUE:
                self._continue()
            elif request := self._request(action):
                self._record(Step(action))
                self._call(request, step.fault, observe)
        except Hung as hung:
            verb = self.events[-1].request.verb
            raise Violated(Failure(finding.ANSWERS.name, verb, ("hangs",), "an answer", str(hung))) from None
        if (
            self.phase == "step"
            and self.oracle.candidates == before
            and not self.missed
            and not self._pending
        ):
            self.idle |= {len(self.trace.steps) - 1}

    def suffer(self, step: Step, image: Image, nth: int = 0) -> None:
        """Take a step that ends in a crash by the shortcut: put back the image that the crash would leave."""
        self.shortcut = True
        request = None if step.action == RESTART else self._request(step.action)
        self._record(Step(step.action))
        number = self._invoke(request) if request else None
        self.sandbox.restore(image, age=self.bench.scenario.downtime)
        self._mourn(number, step.fault, None)
        if nth and self.crash_state:
            self.crash_state = digest(self.crash_state, nth)

    def next_recovery(self) -> Action | None:
        """The next step of the fair schedule: let go, retry, and then do as the model says."""
        if any(each.stop for each in self._pending):
            return CONTINUE
        return RETRY if self._unanswered else self.model.recover(self.oracle.candidates[0].state)

    def finish(self, trodden: Callable[[], bool] = lambda: False) -> None:
        """Recover with faults off, and demand progress. `trodden` says that the rest has been run before."""
        self.phase = "recovery"
        for _ in range(len(self._pending) * 2 + len(self._unanswered) + self.model.recovery_steps + 1):
            if not (action := self.next_recovery()):
                break
            self.run(Step(action))
            if not (self.missed or self._unanswered or self._pending) and self.next_recovery() and trodden():
                return
        else:
            bound = f"at most {self.model.recovery_steps} steps"
            raise Violated(Failure(finding.RECOVERS.name, "recovery", ("goes on",), bound, show(self.view)))
        states = self.oracle.states()
        for name, promise in self.model.eventually.items():
            if any(map(promise.done, states)):
                self.tally.marks[name] += 1
            elif gate := next(filter(None, map(promise.gate, states)), None):
                self.tally.gates[f"{name}: {gate}"] += 1
            else:
                raise Violated(Failure(name, "recovery", ("not reached",), name, f"stored {show(self.view)}"))

    def read_back(self, rule: Rule, verb: str) -> None:
        try:
            view = self.sandbox.read()
        except (HarnessError, Unavailable):
            raise
        except Exception as error:
            if isinstance(error, FileNotFoundError) and not self.events:
                missing = str(error.filename).removeprefix(f"{self.sandbox.store.path}/")
                raise HarnessError(
                    f"the reader finds no {missing} after the driver's setup. Keep the store under ctx.store, "
                    "which is the folder that is watched and read"
                ) from None
            if not self._was_hurt() or isinstance(error, NameError | AttributeError | ImportError):
                raise HarnessError(
                    f"the reader raised{self._so_far()}:\n{traceback.format_exc(-4)}"
                ) from None
            got = f"{type(error).__name__}: {error}".replace(self.sandbox.data, "")
            wrong = (f"reader raised {type(error).__name__}",)
            raise Violated(Failure(finding.READABLE.name, verb, wrong, "a readable store", got)) from None
        if self.events and view != self.view:
            if self.phase == "step" and self.events[-1].request.actor:
                self.tally.writers.add(verb)
            self.tally.counts["readbacks that changed"] += 1
        self.view = view
        self.tally.marks.update(
            self.oracle.readback(view, rule, verb, [each.number for each in self._pending])
        )

    def _request(self, action: Action) -> Action | None:
        states, unanswered = self.oracle.states(), self._unanswered
        if action != RETRY:
            request = next(filter(None, (self.model.bind(state, action) for state in states)), None)
        elif self._unanswered:
            request, self._unanswered = self.model.retry(states[0], self._unanswered[0]), self._unanswered[1:]
        else:
            request = None
        busy = [each.call.request.actor for each in self._pending if self.sandbox.adapter.keeps == "anything"]
        if request and request.actor in busy:
            # Such an actor is one process, so its next request has to wait for its last.
            self._unanswered, request = unanswered, None
        self.missed = request is None
        return request

    def _invoke(self, request: Action) -> int:
        self._calls += 1
        self._subject = (self.oracle.candidates[0].state, request)
        self.oracle.invoke(self._calls, request)
        self._log(request, note="…")
        return self._calls

    def _call(self, request: Action, fault: Fault | None, observe: Observer | None) -> None:
        sandbox, number = self.sandbox, self._invoke(request)
        sandbox.namer.begin()
        call, fired, full = sandbox.call(request), False, ""
        for stop in sandbox.stops(
            lambda: call.answer is None, bool(self._pending), named=bool(fault or observe)
        ):
            if observe:
                observe(stop)
            if full and isinstance(stop, FileStop) and (stop.kind, stop.file) == ("write", full):
                stop.fail(errno.ENOSPC)
                full = ""
            elif fault and stop.point == fault.at:
                if fault.kind in ("crash", "power-loss", "pause"):
                    self._interrupt(Pending(number, call, stop), fault._replace(after=stop.after))
                    return
                if fired := disturb(stop, fault):
                    self._fired(fault._replace(after=stop.after))
                    full = stop.file if isinstance(stop, FileStop) and fault.how == "short" else ""
        stop = Stop()
        stop.after = sandbox.namer.after
        at_reply = fault._replace(after=stop.after) if fault and fault.at == REPLY and call.answer else None
        if observe and call.answer:
            observe(stop)
        if at_reply and at_reply.kind != "lost-response":
            self._interrupt(Pending(number, call, stop), at_reply)
            return
        if at_reply:
            self._fired(at_reply)
        elif fault and not fired:
            self.missed = True
            self.tally.unfired[fault.kind] += 1
        if call.answer is None:
            self._pending += (Pending(number, call),)
            self._amend(note="blocked")
            self.read_back(finding.SERIAL, request.verb)
            return
        rule = self._answer(number, call, disturbed=fired, heard=not at_reply)
        self._collect()
        self.read_back(rule, request.verb)

    def _answer(self, number: int, call: Call, disturbed: bool = False, heard: bool = True) -> Rule:
        """Judge a call's answer, and return the rule that the next readback falls under."""
        assert call.answer
        request, answer = call.request, call.answer
        overlapped = bool(self._pending or self._orphans)
        raised = answer.get("raised")
        reply = {"error": f"raised {raised}", "detail": answer["message"]} if raised else answer["reply"]
        self._amend(result=reply, note="")
        if raised and (answer.get("slip") or not (self._was_hurt() or raised == "ProcessExit")):
            raise HarnessError(
                f"the driver's {request.verb} raised{self._so_far()}. If the target refuses in this way, catch "
                f"it and return a reply that the model can judge.\n{answer['traceback']}"
            )
        says_unknown = overlapped and isinstance(reply, dict) and "unknown" in reply
        if says_unknown or (disturbed and (raised or self.model.unsure(request, reply))):
            if disturbed or self.sandbox.adapter.keeps != "nothing":
                self._give_up(number)
            else:
                self._orphans += (number,)
            rule, heard = finding.WHOLE, False
        elif disturbed and self.oracle.end_early(
            number, lambda at: self.model.fails_closed(at, request, reply)
        ):
            rule, heard = finding.WHOLE, False
        elif raised:
            usual = self.oracle.expectation(number)
            name, expected = (
                (usual.rule.name, show(usual.reply)) if usual else (finding.ANSWERS.name, "a reply")
            )
            got = f"{raised}: {answer['message']}"
            raise self._with_damage(call, Failure(name, request.verb, (f"raised {raised}",), expected, got))
        else:
            try:
                rule = self.oracle.respond(number, request.verb, reply)
            except Violated as violated:
                if overlapped or self.oracle.expectation(number):
                    raise self._with_damage(call, violated.failure) from None
                raise HarnessError(f"Model.step gives no outcome{self._so_far()}; yield one") from None
            if rule.needs_fault and not self._was_hurt():
                raise Violated(Failure(rule.name, request.verb, ("no fault",), "a fault first", show(reply)))
        if heard:
            self.sandbox.remember(call)
        else:
            self._unanswered += (request,)
            self._elapse(self.bench.scenario.downtime)
        return rule

    def _with_damage(self, call: Call, failure: Failure) -> Violated:
        """A wrong reply ends its trace. If it is a known one, what else went wrong must not hide behind it."""
        self.sandbox.remember(call)
        try:
            return Violated(failure._replace(stored=self.oracle.misfit(self.sandbox.read())))
        except (HarnessError, Unavailable):
            raise
        except Exception as error:
            return Violated(failure._replace(stored=(f"reader raised {type(error).__name__}",)))

    def _interrupt(self, pending: Pending, fault: Fault) -> None:
        assert pending.stop
        if fault.kind != "pause":
            self._die(pending, fault, pending.stop)
            return
        pending.stop.taken = True
        promise = self.bench.scenario.judged_after
        if promise and not fault.after and self.sandbox.namer.first_of(globs([promise.lock]), pending.stop):
            self.oracle.undecided |= {pending.number}
        self._pending += (pending._replace(since=self.sandbox.now),)
        self._fired(fault)
        self._amend(note="held")
        self.read_back(finding.WHOLE, pending.call.request.verb)

    def _continue(self) -> None:
        held = next((each for each in self._pending if each.stop), None)
        self.missed = held is None
        if not held or not held.stop:
            return
        self._record(Step(CONTINUE))
        self._log(held.call.request, note="…")
        others = any(each.stop for each in self._pending if each is not held)
        # Only time can change a held step's outcome and leave no trace in a rival's reply or in the store.
        waited = held.number in self.oracle.undecided and self.sandbox.now != held.since
        promise = self.bench.scenario.judged_after if waited else None
        self.oracle.undecided -= {held.number}
        self._pending = (held._replace(stop=None), *(each for each in self._pending if each is not held))
        self.sandbox.let_go(held.stop)
        self.sandbox.wait(lambda: any(not (each.stop or each.call.answer) for each in self._pending), others)
        try:
            self._collect(logged=held.number)
            self.read_back(finding.SERIAL, held.call.request.verb)
        except Violated as violated:
            if promise:
                violated.failure = violated.failure._replace(property=promise.rule.name)
            raise
        if promise:
            self.tally.marks[promise.rule.name] += 1

    def _collect(self, logged: int = 0) -> None:
        """Judge the calls that were blocked and have now answered."""
        for each in self._pending:
            if not each.stop and each.call.answer:
                if each.number != logged:
                    self._log(each.call.request)
                self._answer(each.number, each.call)
                self._pending = tuple(other for other in self._pending if other is not each)

    def _die(self, victim: Pending | None, fault: Fault | None, stop: Stop) -> None:
        """Really kill the target, or only the caller."""
        sandbox, actor = self.sandbox, None
        if victim and fault and fault.how == "caller":
            actor = victim.call.request.actor
            if sandbox.kill_caller(victim.call, stop):
                self._orphans += (victim.number,)
        elif fault and fault.kind == "power-loss":
            left, disk = sandbox.capture(fault.how, stop), sandbox.disk
            sandbox.kill()
            if sandbox.server:
                sandbox.server.crash()
            sandbox.restore(left._replace(rows=None))
            sandbox.follow_syncs(disk is not None)
        else:
            sandbox.kill()
        folder.grow_older(sandbox.data, self.bench.scenario.downtime)
        self.tally.counts["real kills"] += 1
        self._mourn(victim.number if victim else None, fault, actor)

    def _mourn(self, number: int | None, fault: Fault | None, actor: str | None) -> None:
        """Tell the oracle of a death, let the downtime pass, and judge what was left."""
        if number is None:
            self._log(RESTART)
        request = self.events[-1].request
        self._amend(note="no reply" if number else "every process is killed")
        if fault:
            self._fired(fault)
        else:
            self.faults |= {"restart"}
            self.tally.counts["restarts"] += 1
        if actor is None:
            self.oracle.undecided -= {*self._dormant}
            self.oracle.abandon(
                {number or 0, *self._orphans, *self._dormant, *(each.number for each in self._pending)}
            )
            self._unanswered += tuple(each.call.request for each in self._pending)
            self._orphans = self._dormant = self._pending = ()
        elif number and number not in self._orphans:
            self._give_up(number)
        if number:
            self._unanswered += (request,)
        self.oracle.change(lambda state: self.model.crashed(state, actor))
        self._elapse(self.bench.scenario.downtime)
        whole = number and fault and fault.kind == "crash"
        self.read_back(finding.WHOLE if whole else finding.KEPT, request.verb)

    def _give_up(self, number: int) -> None:
        """A call has ended with no known outcome, while other processes live on."""
        if self.bench.job.backend == "sqlite" and self.sandbox.adapter.keeps != "nothing":
            self.oracle.suspend(number)
            self._dormant += (number,)
        else:
            self.oracle.abandon((number,))

    def _move_clock(self, action: Action) -> None:
        seconds = seconds_of(action, self.model.deadlines(self.oracle.candidates[0].state))
        self.missed = seconds is None
        if seconds is None:
            return
        self._record(Step(action))
        self._elapse(seconds)
        label = f"{action['to']} the deadline of {action['deadline']}" if "deadline" in action.args else ""
        self._log(Action("clock", "", t=self.sandbox.now - self.sandbox.store.epoch), note=label)
        if label and self.phase == "step":
            self.faults |= {"lease-expiry"}
            self.tally.fired["lease-expiry"] += 1
        self.read_back(finding.IDLE, "clock")

    def _elapse(self, seconds: int) -> None:
        self.oracle.change(lambda state: self.model.elapse(state, seconds))
        self.sandbox.set_clock(self.sandbox.now + seconds)
