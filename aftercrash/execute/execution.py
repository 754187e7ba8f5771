"""One trace on the real target. Every search and every command moves it on through `Execution.step`."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from aftercrash.api.contract import Action, Model, Rule
from aftercrash.execute.calls import Calls, Pending
from aftercrash.execute.counts import Counts
from aftercrash.execute.faults import KINDS, Effect
from aftercrash.execute.job import Job
from aftercrash.execute.judge import Judge
from aftercrash.execute.timeline import Timeline
from aftercrash.sandbox.files import folder
from aftercrash.sandbox.image import Image
from aftercrash.sandbox.points import globs
from aftercrash.sandbox.sandbox import Sandbox
from aftercrash.sandbox.stop import Stop
from aftercrash.sandbox.watchdog import Hung
from aftercrash.traces import failure as rules
from aftercrash.traces.digest import digest
from aftercrash.traces.failure import HANGS, RESTARTED, Failure, Fired, Sighting, Violated, show
from aftercrash.traces.trace import (
    CONTINUE,
    CRASH,
    POWER_LOSS,
    RESTART,
    RETRY,
    Fault,
    Point,
    Step,
    Trace,
    seconds_of,
)

Observer = Callable[[Stop], None]


class Passed(NamedTuple):
    """A point that a call went through."""

    point: Point
    call: Action
    """The request of the call that it belongs to."""
    after: str
    durable: bool


class StepRecord(NamedTuple):
    """What one step did."""

    ran: bool
    """False if it named nothing, such as a retry when every request has its answer."""
    request: Action | None
    reply: Any
    view: Any
    """The readback."""
    points: tuple[Passed, ...]
    """Empty unless they were asked for."""
    fault: Fault | None
    """The fault that fired."""
    failure: Failure | None
    seconds: float
    """How long the target took."""

    def own_points(self) -> list[Passed]:
        """The points of the step's own call, and not those of calls that it freed."""
        return [each for each in self.points if each.call == self.request]


class Execution:
    def __init__(self, job: Job, model: Model[Any], sandbox: Sandbox, counts: Counts) -> None:
        self._job, self._model, self._sandbox, self._counts = job, model, sandbox, counts
        self._downtime = job.scenario.downtime
        self.timeline, self.calls = Timeline(job.dsn), Calls()
        self.judge = Judge(model, sandbox, self.timeline, counts)
        self.notes_points = False
        self.last: StepRecord | None = None
        self.failure: Failure | None = None
        """What ended the trace. No step can follow it."""
        self.crash_state = b""
        """Names the crashes so far. A real kill counts as the first image of its class, so none counts twice."""
        self._passed: list[Passed] = []
        self._subject: tuple[Any, Action] | None = None

    def copy(self) -> Execution:
        twin = copy.copy(self)
        twin.timeline, twin.calls = copy.copy(self.timeline), copy.copy(self.calls)
        twin.judge = self.judge.copy(twin.timeline)
        return twin

    def states(self) -> list[Any]:
        """The model states that are possible now."""
        return self.judge.oracle.states()

    def sighting(self) -> Sighting | None:
        return self.timeline.sighting(self.failure) if self.failure else None

    def play(self, trace: Trace) -> list[StepRecord]:
        """Take a trace's steps up to the first that fails, and return the records of those past its set-up."""
        records: list[StepRecord] = []
        for index, step in enumerate((*map(Step, trace.setup), *trace.steps)):
            if index == len(trace.setup):
                self.timeline.phase = "step"
            records.append(self.step(step))
            if self.failure:
                break
        self.timeline.phase = "step"
        return records[len(trace.setup) :]

    def step(self, step: Step, observe: Observer | None = None, image: Image | None = None) -> StepRecord:
        """Take one step and judge it. `observe` sees the target at each point of the step's own call.

        With `image`, the step is not run: the store that its crash would leave is put back instead.
        """
        assert not self.failure, "the trace has ended"
        timeline, oracle, self._passed = self.timeline, self.judge.oracle, []
        earlier, candidates, waited = len(timeline.events), oracle.candidates, self._sandbox.seconds_waited
        try:
            self._take(step, observe, image)
        except Violated as violated:
            self.failure = violated.failure
        except Hung as hung:
            verb = timeline.events[-1].request.verb
            self.failure = Failure(rules.ANSWERS.name, verb, HANGS, "an answer", str(hung))
        event = timeline.events[earlier] if len(timeline.events) > earlier else None
        if event and step.fault and not event.fault and not self.failure:
            # A call that waits for a lock has not missed its point.
            self._counts.unfired.update([] if self.calls.running() else [step.fault.kind])
        elif (
            event and timeline.phase == "step" and oracle.candidates == candidates and not self.calls.pending
        ):
            timeline.idle |= {len(timeline.trace.steps) - 1}
        self.last = StepRecord(
            ran=event is not None,
            request=event.request if event else None,
            reply=event.result if event else None,
            view=self.judge.view,
            points=tuple(self._passed),
            fault=event.fault if event else None,
            failure=self.failure,
            seconds=self._sandbox.seconds_waited - waited,
        )
        return self.last

    def next_recovery(self) -> Action | None:
        """The next step of the fair schedule: let go, retry, and then do as the model says."""
        if self.calls.pending:
            return CONTINUE
        return RETRY if self.calls.unanswered else self._model.recover(self.states()[0])

    def recover(self, is_explored: Callable[[], bool] = lambda: False) -> None:
        """Recover with faults off, and demand progress. `is_explored` says that the rest has been run before."""
        calls, bound = self.calls, self._model.recovery_steps
        self.timeline.phase = "recovery"
        for _ in range(len(calls.pending) * 2 + len(calls.unanswered) + bound + 1):
            if self.failure:
                return
            if not (action := self.next_recovery()):
                try:
                    self.judge.demand_progress()
                except Violated as violated:
                    self.failure = violated.failure
                return
            settled = self.step(Step(action)).ran and not (self.failure or calls.unanswered or calls.pending)
            if settled and self.next_recovery() and is_explored():
                return
        self.failure = self.failure or Failure(
            rules.RECOVERS.name, "recovery", ("goes on",), f"at most {bound} steps", show(self.judge.view)
        )

    def _take(self, step: Step, observe: Observer | None, image: Image | None) -> None:
        action, fault = step
        if action.verb == "clock":
            self._move_clock(action)
        elif action == CONTINUE:
            self._continue(fault, observe)
        elif action == RESTART:
            self._begin(action, RESTART)
            if image:
                self._put_back(image)
            else:
                KINDS[fault.kind if fault else CRASH].inject(
                    self._sandbox, Stop(), fault.how if fault else ""
                )
                self._note_real_kill()
            self._after_death(None, fault, Effect.ALL_DIED)
        elif request := self._request(action):
            self._begin(action, request)
            self.calls.count += 1
            number, self._subject = self.calls.count, (self.judge.oracle.candidates[0].state, request)
            self.judge.oracle.invoke(number, request)
            if image:
                self._put_back(image)
                self._after_death(number, fault, Effect.ALL_DIED)
            else:
                self._drive(Pending(number, self._sandbox.call(request)), fault, observe)

    def _begin(self, action: Action, request: Action, note: str = "…") -> None:
        self._counts.steps += 1
        self.timeline.add_step(action)
        self.timeline.add_event(request, note, resumed=action == CONTINUE)

    def _request(self, action: Action) -> Action | None:
        """What an action sends, or None if it names nothing now."""
        model, calls, states = self._model, self.calls, self.states()
        if action != RETRY:
            request = next(filter(None, (model.bind(state, action) for state in states)), None)
        elif calls.unanswered:
            request = model.retry(states[0], calls.unanswered[0])
        else:
            return None
        if request and self.is_busy(request.actor):
            return None
        if action == RETRY:
            calls.unanswered = calls.unanswered[1:]
        return request

    def is_busy(self, actor: str) -> bool:
        """Whether an actor is one process, whose next request has to wait for its last."""
        waiting = (each.call.request.actor for each in self.calls.pending)
        return self._sandbox.memory.one_process_for_each_actor and actor in waiting

    def _drive(
        self, pending: Pending, fault: Fault | None, observe: Observer | None, resumed: bool = False
    ) -> None:
        """Run a call until it answers, blocks, or meets a fault that stops it. Then judge what there is."""
        sandbox, calls, call, effect = self._sandbox, self.calls, pending.call, Effect.NONE
        calls.put(pending)
        named = bool(fault or observe or self.notes_points or len(calls.pending) > 1)
        # A call that goes on may free others, which then run too.
        waiting = (lambda: bool(calls.running())) if resumed else (lambda: call.answer is None)
        may_block = bool(calls.held()) if resumed else len(calls.pending) > 1
        for stop in sandbox.stops(call, waiting, may_block, named):
            assert stop.call
            if observe or self.notes_points:
                self._passed.append(Passed(stop.point, stop.call.request, stop.after, stop.durable))
            if stop.call is not call:
                continue
            if observe:
                observe(stop)
            if not fault or stop.point != fault.at:
                continue
            effect = KINDS[fault.kind].inject(sandbox, stop, fault.how)
            fault = fault._replace(after=stop.after)
            if effect is Effect.HELD:
                return self._hold(pending._replace(stop=stop), fault)
            if effect in (Effect.DISTURBED, Effect.UNHEARD):
                self._note_fault(fault)
                pending = pending._replace(disturbed=pending.disturbed or effect is Effect.DISTURBED)
            elif effect is not Effect.NONE:
                calls.remove(pending)
                self._note_real_kill()
                return self._after_death(pending.number, fault, effect)
        rule = rules.SERIAL
        if call.answer is None:
            calls.put(pending._replace(waiting_since=time.monotonic()))
            self.timeline.amend(note="blocked")
        else:
            rule = self._hear(pending, heard=effect is not Effect.UNHEARD)
        for other in calls.answered():
            self.timeline.add_event(other.call.request, resumed=True)
            self._hear(other)
        return self._read_back(rules.SERIAL if resumed else rule, call.request.verb)

    def _hear(self, pending: Pending, heard: bool = True) -> Rule:
        """Judge a call's answer, and return the rule that the next readback falls under."""
        calls, call = self.calls, pending.call
        self.timeline.amend(result=call.reply, note="")
        overlapped = calls.overlapped(pending)
        calls.remove(pending)
        if self.judge.says_nothing(pending, overlapped, calls.timed_out(pending)):
            if pending.disturbed or not self._sandbox.memory.may_have_a_daemon:
                self._give_up(pending.number)
            else:
                calls.orphans += (pending.number,)
            rule, heard = rules.WHOLE, False
        elif self.judge.fails_closed(pending):
            rule, heard = rules.WHOLE, False
        else:
            rule = self.judge.answer(pending, overlapped)
        if heard:
            self._sandbox.remember(call)
        else:
            calls.unanswered += (call.request,)
            self._elapse(self._downtime)
        return rule

    def _hold(self, pending: Pending, fault: Fault) -> None:
        assert pending.stop
        promise, call = self._job.scenario.judged_after, pending.call
        # Reads are points on PostgreSQL, so it is the store that says whether anything was written.
        if (
            promise
            and call.is_first_at(globs([promise.lock]), pending.stop.point)
            and (not fault.after or self.judge.store_is_unchanged())
        ):
            self.judge.oracle.hold_back({pending.number})
            pending, fault = pending._replace(held_at=self._sandbox.now), fault._replace(after="")
        self.calls.put(pending._replace(waiting_since=time.monotonic()))
        self._note_fault(fault)
        self.timeline.amend(note="held")
        self._read_back(rules.WHOLE, call.request.verb)

    def _continue(self, fault: Fault | None, observe: Observer | None) -> None:
        """Let the call that has been held longest go on. If a crash took its place, wait for a blocked one."""
        if not self.calls.pending:
            return
        held = (self.calls.held() or self.calls.pending)[0]
        self._begin(CONTINUE, held.call.request)
        self._sandbox.poll_answers()
        self.calls.released_at = time.monotonic()
        # Only time can change a held step's outcome and leave no trace in a rival's reply or in the store.
        waited = held.held_at is not None and held.held_at != self._sandbox.now
        promise = self._job.scenario.judged_after if waited else None
        self.judge.oracle.release({held.number})
        if held.stop:
            self._sandbox.let_go(held.stop)
        try:
            self._drive(held._replace(stop=None, held_at=None), fault, observe, resumed=True)
        except Violated as violated:
            if promise:
                violated.failure = violated.failure._replace(property=promise.rule.name)
            raise
        if promise:
            self._counts.marks[promise.rule.name] += 1

    def _put_back(self, image: Image) -> None:
        self.timeline.shortcut = True
        self._sandbox.restore(image, age=self._downtime)

    def _note_real_kill(self) -> None:
        folder.grow_older(self._sandbox.data, self._downtime)
        self._counts.real_kills += 1

    def _note_fault(self, fault: Fault) -> None:
        self._counts.fired[self.timeline.add_fault(fault)] += 1

    def _after_death(self, number: int | None, fault: Fault | None, effect: Effect) -> None:
        """Tell the oracle who died, let the downtime pass, and judge what was left."""
        calls, oracle, request = self.calls, self.judge.oracle, self.timeline.events[-1].request
        self.timeline.amend(note="no reply" if number else "every process is killed")
        if fault:
            self._note_fault(fault)
        else:
            self.timeline.faults |= {RESTARTED}
            self._counts.restarts += 1
        if effect is Effect.ALL_DIED:
            oracle.release(calls.dormant)
            oracle.abandon({number or 0, *calls.end_all()})
        elif number and effect is Effect.ORPHANED:
            calls.orphans += (number,)
        elif number:
            self._give_up(number)
        if number and fault:
            calls.unanswered += (request,)
            how = "" if fault.kind == CRASH else fault.how
            self.crash_state = digest(self.crash_state, self._subject, fault.kind, how, fault.after)
        if fault and fault.kind == POWER_LOSS:
            oracle.lose_power()
        dead = None if effect is Effect.ALL_DIED else request.actor
        oracle.change(lambda state: self._model.crashed(state, dead))
        self._elapse(self._downtime)
        self._read_back(rules.WHOLE if number and fault and fault.kind == CRASH else rules.KEPT, request.verb)

    def _give_up(self, number: int) -> None:
        """A call has ended with no known outcome, while other processes live on."""
        if self._job.backend == "sqlite" and self._sandbox.memory.keeps_connections:
            self.judge.oracle.suspend(number)
            self.calls.dormant += (number,)
        else:
            self.judge.oracle.abandon((number,))

    def _move_clock(self, action: Action) -> None:
        deadlines = self._model.deadlines(self.states()[0])
        if (seconds := seconds_of(action, deadlines)) is None:
            return
        elapsed = self._sandbox.now + seconds - self._sandbox.store.epoch
        label = f"{action['to']} the deadline of {action['deadline']}" if "deadline" in action.args else ""
        self._begin(action, Action("clock", "", t=elapsed), label)
        if action.get("ages_files"):
            self.timeline.amend(note="files grow as much older")
            folder.grow_older(self._sandbox.data, seconds)
        self._elapse(seconds)
        if self.timeline.phase == "step" and (fired := Fired.of_clock(action, deadlines)):
            self.timeline.faults |= {fired}
            self._counts.fired[fired] += 1
        self._read_back(rules.IDLE, "clock")

    def _elapse(self, seconds: int) -> None:
        self.judge.oracle.change(lambda state: self._model.elapse(state, seconds))
        self._sandbox.set_clock(self._sandbox.now + seconds)

    def _read_back(self, rule: Rule, verb: str) -> None:
        self.judge.read_back(rule, verb, [each.number for each in self.calls.pending])
