"""Durable workflows on two executors, as DBOS documents them.

A workflow is a short program. Each execution of it, a run, stands still inside each step and before each
other operation, and `advance` lets it do one. The run that owns a workflow must go on. Any other is stale:
it may stop at any time, or save a result that nobody has saved yet and so become the owner.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from aftercrash import Action, Eventually, Model, Outcome, Rule
from aftercrash.model.dbos import rules, timers
from aftercrash.model.dbos.client import client
from aftercrash.model.dbos.state import ACTIVE, EXCEEDED, STEPS, Outcomes, Run, State, Workflow, go

EXECUTORS = ("a", "b")
PROGRAMS = (
    ("step", "step"),
    ("recv", "recv"),
    ("send", "recv"),
    ("write", "retried step"),
    ("publish", "publish"),
    ("child",),
    ("transaction",),
    ("sleep",),
    ("wait",),
)
FIRST, SECOND = "workflow 1", "workflow 2"
RECOVERIES = 1
BEGINS = {"sleep": "look", "wait": "look", "transaction": "commit"}
"""What an operation does before it saves its result."""


def start(*program: str, executor: str = "a", recoveries: int | None = None) -> Action:
    action = Action("start", executor, workflow=FIRST, program=program)
    return action.but(recoveries=recoveries) if recoveries else action


def enqueue(workflow: str, key: str | None = None, priority: int = 0) -> Action:
    action = Action("enqueue", "client", workflow=workflow, program=("step",), key=key)
    return action.but(priority=priority) if priority else action


def send(message: str) -> Action:
    return Action("send", "client", workflow=FIRST, message=message)


def _operate(state: State, flow: Workflow, run: Run, failed: bool) -> tuple[Workflow, State, str]:
    """What a run's next operation stores and gives, when it is done for the first time."""
    label = f"operation {len(run.seen) + 1}"
    match flow.program[len(run.seen)]:
        case "recv" | "wait":
            return flow._replace(inbox=flow.inbox[1:]), state, flow.inbox[0] if flow.inbox else "no message"
        case "transaction":
            return flow, state, str(flow.row)
        case "send":
            flow = flow._replace(inbox=(*flow.inbox, label))
        case "write":
            flow = flow._replace(stream=(*flow.stream, label))
        case "publish":
            flow = flow._replace(event=label)
        case "child":
            state = state.put(Workflow(f"{flow.name}'s child", ("step",), queued=True))
        case _:
            return flow, state, "failed" if failed else f"by {run.executor}"
    return flow, state, "done"


def _count(state: State, flow: Workflow, run: Run) -> Iterator[tuple[State, Rule]]:
    """A workflow may run once, and once more for each recovery that it is allowed."""
    most = 1 + (flow.recoveries or 0)
    if flow.ran < most:
        rule = rules.TRIES_AGAIN if flow.ran else rules.STARTS_OVER if flow.revived else rules.RUNS
        yield state.swap(run, run._replace(new=False)).put(flow._replace(ran=flow.ran + 1)), rule
    if flow.taken > most and flow.status == "PENDING":
        yield state.swap(run, None).release(flow.ended(EXCEEDED)), rules.GIVES_UP


@dataclass(frozen=True)
class Workflows(Model[State]):
    """The parameters say which of the allowed outcomes is the usual one in a release. They forbid nothing."""

    fences: bool = True
    """A stale run stops at its next write, and does not keep its executor from starting another."""
    requeues: bool = True
    """Recovery hands every workflow to a queue."""
    keeps_queue: bool = True
    """A resumed workflow returns to its own queue."""

    bounds = "2 executors, 2 workflows of 2 operations, 2 messages, one queue of concurrency 1, 2 hand-overs"
    leaves_out = (
        "workflow time-outs, delays, rate limits and schedules",
        "waits for an event or a child, partitions and application versions",
        "two recoveries of one executor at once",
    )
    rules = rules.ALL
    interchangeable = EXECUTORS
    recovery_steps = 40
    always = {"a queue keeps to its concurrency limit": lambda state: len(state.pending_in_queue()) <= 1}
    sometimes = {
        "a saved step is replayed": lambda step: step.rule is rules.REPLAYS,
        "a stale run finishes a step that another has saved": lambda step: step.rule is rules.CONFLICTS,
        "a cancelled workflow reaches its end": lambda step: step.rule is rules.STAYS_CANCELLED,
        "a step that wrote to a stream is retried": lambda step: step.rule is rules.RETRIES,
        "a full queue holds a workflow back": lambda step: step.rule is rules.LIMITS,
    }
    eventually = {
        "every workflow runs to completion": Eventually(
            lambda state: not any(flow.status in ACTIVE for flow in state.flows),
            "each executor that died is started again",
        )
    }

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterator[Action]:
        first = state.flow(FIRST)
        if first is None:
            yield from (start(*program) for program in PROGRAMS)
            yield from (start("step", recoveries=RECOVERIES), enqueue(FIRST, key="key", priority=2))
            return
        for executor in EXECUTORS:
            for flow in state.flows:
                for nth, run in enumerate(state.runs_of(executor, flow.name)):
                    advance = Action("advance", executor, workflow=flow.name, nth=nth, fail=False)
                    yield advance
                    if flow.operation(run) in STEPS and "from a step" not in flow.stream:
                        yield advance.but(fail=True)
            if any(flow.status == "ENQUEUED" for flow in state.flows):
                yield Action("poll", executor)
            if first.status == "PENDING" and first.executor != executor and state.handovers < 2:
                yield Action("recover", executor, executor=first.executor)
            if not first.priority and not first.queued:
                yield start(*first.program, executor=executor, recoveries=first.recoveries)
        yield Action("cancel", "client", workflow=FIRST)
        if state.handovers < 2 or first.status == EXCEEDED:
            yield Action("resume", "client", workflow=FIRST)
        if first.program[0] in ("recv", "wait"):
            yield from map(send, ("message 1", "message 2")[: len(first.keys) + 1][: len(first.program)])
        if first.program == ("step", "step") and first.saved and not state.flows[1:]:
            yield Action("fork", "client", workflow=FIRST, step=2)
        if first.stream:
            yield Action("read", "client", workflow=FIRST)
        if first.program == ("step",) and not first.recoveries:
            for name, key in ((FIRST, "key"), (SECOND, None), (SECOND, "key")):
                yield enqueue(name, key, first.priority)
            if first.priority and not state.flows[1:]:
                yield enqueue(SECOND, priority=1)

    def bind(self, state: State, action: Action) -> Action | None:
        flow, verb = state.flow(action.get("workflow")), action.verb
        if flow is None:
            return None if verb in ("cancel", "resume", "send", "read", "fork") else action
        if verb == "read" and flow.status in ACTIVE:
            return None
        if verb == "fork" and (not flow.saved or state.flow(f"{flow.name}'s fork")):
            return None
        # The driver stands in for the notification that tells a waiting receive of its message.
        notified = verb == "advance" and flow.inbox and "wait" in flow.program
        return action.but(notified=True) if notified else action

    def step(self, state: State, request: Action) -> Outcomes:
        executor = request.actor
        if executor == "client":
            yield from client(state, request, self.keeps_queue)
        elif executor not in state.up:
            up = state._replace(up=state.up | {executor})
            yield Outcome(up, rule=rules.LAUNCHES, then=request.but(recovering=executor))
        elif run := next((run for run in state.runs_of(executor) if run.moving), None):
            yield from (Outcome(after, rule=rule, then=request) for after, rule in self._move(state, run))
        elif request.get("recovering"):
            yield from self._recover(state, request)
        elif request.verb in ("answer", "launch"):
            yield Outcome(state, {"running": state.running(executor)}, request.get("rule", rules.LAUNCHES))
        elif request.verb == "recover":
            counted = state._replace(handovers=state.handovers + 1)
            back = any(flow.executor == request["executor"] and len(flow.named) > 1 for flow in state.flows)
            yield go(
                counted, request, rules.FOLLOWS if back else rules.RECOVERS, recovering=request["executor"]
            )
        elif request.verb == "poll":
            yield from self._poll(state, request)
        elif request.verb == "start" and state.flow(request["workflow"]):
            yield go(state, request, rules.STARTS_ONCE)
        elif request.verb == "start":
            flow = Workflow(
                request["workflow"], tuple(request["program"]), recoveries=request.get("recoveries")
            )
            yield from (go(after, request, rules.STARTS) for after in self._take(state, flow, executor))
        elif runs := state.runs_of(executor, request["workflow"])[request["nth"] :]:
            yield from self._advance(state, request, runs[0])
        else:
            yield go(state, request, rules.RUNS)

    def _take(self, state: State, flow: Workflow, executor: str) -> list[State]:
        """An executor becomes the owner: with a new run, or with the one that it has already."""
        limited = flow.recoveries is not None
        flow = flow._replace(status="PENDING", executor=executor, taken=flow.taken + limited)
        taken = state.release(flow._replace(named=frozenset({executor})))
        fresh = [taken._replace(runs=(*taken.runs, Run(executor, flow.name, new=limited)))]
        kept = [taken.swap(run, run._replace(owns=True)) for run in taken.runs_of(executor, flow.name)]
        return fresh + kept if self.fences else kept + fresh

    def _recover(self, state: State, request: Action) -> Outcomes:
        lost, done = request["recovering"], request.get("recovered", ())
        found = [
            flow
            for flow in state.flows
            if flow.status == "PENDING" and lost in flow.named and flow.name not in done
        ]
        # A stale run that saved a result may or may not have put its executor's name on the workflow.
        if not any(flow.executor == lost for flow in found):
            yield Outcome(state, rule=request.get("rule", rules.LAUNCHES), then=request.but(recovering=None))
        for flow in found:
            requeued = [state.release(flow._replace(status="ENQUEUED"))]
            direct = [] if flow.queued else self._take(state, flow, request.actor)
            then = request.but(recovered=(*done, flow.name))
            for after in requeued + direct if self.requeues else direct + requeued:
                yield Outcome(after, rule=request.get("rule", rules.RECOVERS), then=then)

    def _poll(self, state: State, request: Action) -> Outcomes:
        waiting = [flow for flow in state.flows if flow.status == "ENQUEUED"]
        arrived = [flow for flow in waiting if flow.queued]
        line = sorted(arrived, key=lambda flow: flow.priority)
        due = [flow for flow in waiting if not flow.queued] + ([] if state.pending_in_queue() else line[:1])
        if not due:
            yield go(state, request, request.get("rule", rules.LIMITS if line else rules.DEQUEUES))
        for flow in due:
            order = rules.IN_ORDER if line == arrived else rules.BY_PRIORITY
            rule = order if flow.queued and line[1:] else rules.DEQUEUES
            rule = rules.TAKES_BACK if state.runs_of(request.actor, flow.name) else rule
            yield from (go(after, request, rule, "poll") for after in self._take(state, flow, request.actor))
        if due:
            yield go(state, request, rules.SKIPS)

    def _move(self, state: State, run: Run) -> Iterator[tuple[State, Rule]]:
        """A run goes to where it next stands still. Before a step, it looks for a cancel and a saved result."""
        flow = state.flow_of(run)
        if run.new:
            yield from _count(state, flow, run)
        elif flow.operation(run) in STEPS and flow.status == "CANCELLED":
            yield state.swap(run, None), rules.PREEMPTS
            return
        elif flow.operation(run) in STEPS and (saved := flow.result_for(run)):
            yield state.swap(run, run.given(saved)), rules.REPLAYS
        else:
            yield state.swap(run, run._replace(moving=False)), rules.RUNS
        if not run.owns and (run.new or flow.operation(run) in STEPS):
            yield state.swap(run, None), rules.STALE

    def _advance(self, state: State, request: Action, run: Run) -> Outcomes:
        flow = state.flow_of(run)
        operation, stopped = flow.operation(run), state.swap(run, None)
        if operation == "return":
            yield from self._return(state, request, flow, run)
        elif request.verb == "advance" and operation in STEPS:
            effects = tuple(sorted((*state.effects, f"{flow.name}, operation {len(run.seen) + 1}")))
            verb = "save" if operation == "step" else "stream"
            yield go(state._replace(effects=effects), request, rules.RUNS, verb)
        elif request.verb in timers.VERBS or (request.verb == "advance" and run.waiting):
            waits = list(timers.step(state, request, flow, run))
            stop = [] if run.owns else [go(stopped, request, rules.STALE)]
            yield from stop + waits if self.fences and request.verb == "time" else waits + stop
        elif request.verb == "advance" and flow.status == "CANCELLED":
            yield go(stopped, request, rules.SILENCES)
            if operation == "child":
                yield go(state, request, rules.ORPHANS, "save")
        elif request.verb == "advance":
            first = "save" if flow.result_for(run) and operation != "sleep" else BEGINS.get(operation, "save")
            yield go(state, request, rules.RUNS, first)
        elif run.owns:
            yield from self._write(state, request, flow, run)
            # An owner that meets a saved result may park too, if that leaves a run to finish the work.
            met = {"save": flow.result_for(run), "commit": flow.row}.get(request.verb)
            for other in stopped.runs if met else ():
                if other.workflow == flow.name:
                    yield go(stopped.pass_to(other), request, rules.CONFLICTS)
        else:
            going = list(self._write(state, request, flow, run))
            conflict = request.verb == "save" and operation in STEPS and flow.result_for(run)
            rule = rules.PREEMPTS if flow.status == "CANCELLED" else rules.STALE
            stop = [go(stopped, request, rules.CONFLICTS if conflict else rule)]
            yield from (
                stop + going if conflict or (self.fences and not flow.result_for(run)) else going + stop
            )

    def _write(self, state: State, request: Action, flow: Workflow, run: Run) -> Outcomes:
        operation = "recv" if flow.operation(run) == "wait" else flow.operation(run)
        if request.verb == "stream":
            for times in (1, 2):
                written = state.put(flow._replace(stream=flow.stream + ("from a step",) * times))
                yield go(written, request, rules.RUNS if times == 1 else rules.REWRITES, "save")
        elif request.verb == "commit":
            yield go(
                state.put(flow._replace(row=flow.row or f"by {run.executor}")), request, rules.RUNS, "save"
            )
        elif request["fail"] and operation == "retried step":
            yield go(state, request, rules.RETRIES)
            yield go(state.swap(run, run._replace(moving=True)), request, rules.RETRIES)
        elif saved := flow.result_for(run):
            yield go(state.swap(run, run.given(saved)), request, rules.REPLAYED.get(operation, rules.REPLAYS))
        else:
            rule = rules.OLDEST if operation == "recv" and flow.inbox[1:] else rules.SAVES[operation]
            flow, state, value = _operate(state, flow, run, request["fail"])
            flow, moved = flow._replace(saved=(*flow.saved, value)), run.given(value)
            state = state.swap(run, moved).put(flow).saved_by(moved)
            rule = {"failed": rules.SAVES_ERROR, "no message": rules.NO_MESSAGE}.get(value, rule)
            yield go(state, request, rule if run.owns else rules.STALE)
            if flow.status != "PENDING":
                yield go(state.swap(moved, None), request, rules.STALE)

    def _return(self, state: State, request: Action, flow: Workflow, run: Run) -> Outcomes:
        stopped = state.swap(run, None)
        ended = stopped.release(flow.ended("ERROR" if "failed" in run.seen else "SUCCESS"))
        if flow.status == "CANCELLED":
            yield go(stopped, request, rules.STAYS_CANCELLED)
        elif flow.status != "PENDING":
            yield go(stopped, request, rules.ONLY_PENDING if flow.status == "ENQUEUED" else rules.FINAL)
        elif run.owns:
            yield go(ended, request, rules.FAILS if "failed" in run.seen else rules.COMPLETES)
        else:
            yield from (
                go(after, request, rules.STALE)
                for after in ((stopped, ended) if self.fences else (ended, stopped))
            )

    def view(self, state: State) -> Any:
        flows = {
            flow.name: {
                "status": flow.status,
                "in the queue": flow.queued and flow.status in ACTIVE,
                "steps": [
                    value for each, value in zip(flow.program, flow.saved, strict=False) if each in STEPS
                ],
                "result": list(flow.saved) if flow.status == "SUCCESS" else None,
                "inbox": sorted(flow.inbox),
                "stream": list(flow.stream),
                "event": flow.event,
                "rows": [flow.row] if flow.row else [],
                "timer": flow.timer or 0,
            }
            for flow in state.flows
        }
        return {"workflows": flows, "effects": list(state.effects)}

    def deadlines(self, state: State) -> Mapping[str, int]:
        return {f"{flow.name}'s timer": flow.timer for flow in state.flows if flow.timer and not flow.saved}

    def elapse(self, state: State, seconds: int) -> State:
        return timers.elapse(state, seconds)

    def crashed(self, state: State, actor: str | None) -> State:
        up = state.up - {actor} if actor else frozenset()
        return state._replace(up=up, runs=tuple(run for run in state.runs if run.executor in up))

    def abandoned(self, state: State, step: Action) -> Iterator[State]:
        yield state
        for run in state.runs_of(step.actor, step["workflow"]) if step.get("found") else ():
            yield state.swap(run, run._replace(waiting=True))

    def fails_closed(self, state: State, request: Action, reply: Any) -> bool:
        # A poll whose connection breaks leaves its work to the next. So does a receive that could not look
        # for its message: it waits, and looks again. A run that is missing here fails its next `advance`.
        running = reply.get("running", ())
        missed = request.get("notified") and any(run["waiting"] for run in running)
        if request.verb == "poll":
            return all(run in state.running(request.actor) for run in running)
        return bool(missed)

    def retry(self, state: State, request: Action) -> Action | None:
        return None if request.verb in ("advance", "poll") else self.bind(state, request)

    def recover(self, state: State) -> Action | None:
        for flow in state.flows:
            if flow.status == "PENDING" and flow.executor not in state.up:
                return Action("launch", flow.executor)
        for run in state.runs:
            flow = state.flow_of(run)
            if run.waiting and flow.timer and not flow.inbox:
                return Action("clock", seconds=flow.timer)
            return Action("advance", run.executor, workflow=run.workflow, nth=0, fail=False)
        if any(flow.status == "ENQUEUED" for flow in state.flows):
            return Action("poll", min(state.up or EXECUTORS))
        return None
