"""Tasks that run under timed claims and resume from checkpoints, as Absurd documents them.

A task is a short program. Its handler stands still inside each step and before each other operation,
and `advance` lets it do one. So a worker can be slow at any place while others act.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from aftercrash import Action, Eventually, Model, Outcome, Rule
from aftercrash.model.absurd.state import ATTEMPTS, Run, State, Task

LEASE, TIMEOUT, SLEEP, BACKOFF, MOST_BACKOFF, LIFE, DELAY = 60, 100, 200, 30, 50, 150, 1000
WORKERS = ("a", "b")
PROGRAMS = (*product(("step", "wait paid", "sleep"), repeat=2), ("wait paid", "wait packed"))
LIVE = ("waiting", "running")

DOC = "Absurd, Concepts"
SPAWNS = Rule("a spawned task waits for a worker", DOC)
ONCE = Rule("an idempotency key spawns one task", DOC)
CLAIMS = Rule("a task that is due can be claimed", DOC)
NOT_DUE = Rule("a task that is held, asleep or over is not claimed", DOC)
SKIPS = Rule("a claim may skip the rows that another call has locked", DOC, needs_overlap=True)
RECLAIMS = Rule("an expired claim passes to a new attempt", DOC)
GIVES_UP = Rule("a task fails once its attempts are used up", DOC)
OUTLIVES = Rule("a task that outlives max_duration is cancelled", DOC)
NEVER_STARTS = Rule("a task that waits out max_delay for its first claim is cancelled", DOC)
STALLS = Rule("a started task that writes no checkpoint for max_delay is cancelled", DOC)
CHECKPOINTS = Rule("a finished step is saved and extends the claim", DOC)
LATE = Rule("an expired claim holds until it is taken over", DOC)
REPLAYS = Rule("a saved result is replayed and never made again", DOC)
FENCED = Rule("a run that was taken over saves nothing", "Absurd, changelog 0.1.1")
CROSSES = Rule("a checkpoint that overlaps the loss of its claim may be saved", DOC, left_open=True)
STOPS = Rule("a cancelled task stops at its next checkpoint or heartbeat", DOC)
EXTENDS = Rule("a heartbeat extends the claim", DOC)
COMPLETES = Rule("a handler's result completes its task", DOC)
RETRIES = Rule("a failed run is retried after its backoff", DOC)
BACKS_OFF = Rule("an exponential backoff grows up to max_seconds", DOC)
SLEEPS = Rule("a sleep suspends the task until the time that it first chose", DOC)
WAKES = Rule("a sleep that is over returns", DOC)
WAITS = Rule("a wait suspends the task until its event or its time-out", DOC)
WAITS_NEXT = Rule("a time-out does not end the wait for another event", DOC)
WAITS_AGAIN = Rule("a time-out does not end a later wait for the same event", DOC)
RECEIVES = Rule("a wait returns the event's first payload", DOC)
TIMES_OUT = Rule("a wait whose event came late or never times out", DOC)
STAYS_OUT = Rule("a wait that timed out does so again when its run resumes", DOC)
FORGETS = Rule("a new attempt may repeat a wait that timed out", DOC, left_open=True)
EMITS = Rule("an event is kept for later waits", DOC)
ROUSES = Rule("an event wakes the tasks that wait for it", DOC)
TOO_LATE = Rule("an event does not end a wait whose time is out", DOC)
LEAVES_CANCELLED = Rule("an event does not wake a cancelled task", DOC)
IMMUTABLE = Rule("the first emit of an event wins", DOC)
CANCELS = Rule("a cancelled task never runs again", DOC)
FINAL = Rule("a task that is over keeps its outcome", DOC)
REVIVES = Rule("only a failed task can be retried, and it keeps its checkpoints", "Absurd, Python SDK")
IDLE = Rule("a worker runs one task at a time", DOC)


Outcomes = Iterator[Outcome[State]]
ENDED = {"gave": "nothing: the run ended"}
OK = {"ok": True}


def spawn(task: str, *program: str, backoff: int = 0, life: int | None = None, **more: int) -> Action:
    return Action("spawn", "client", task=task, program=program, backoff=backoff, life=life, **more)


def _spawn(state: State, request: Action) -> Outcomes:
    if state.task(request["task"]):
        yield Outcome(state, OK, ONCE)
    else:
        task = Task(request["task"], tuple(request["program"]), request["backoff"], request["life"])
        task = task._replace(
            delay=request.get("delay"),
            most=request.get("most", 0),
            attempts=request.get("attempts", ATTEMPTS),
        )
        yield Outcome(state.put(task), OK, SPAWNS)


def _emit(state: State, request: Action) -> Outcomes:
    event, payload, rule = request["event"], request["payload"], EMITS
    if event in dict(state.events):
        yield Outcome(state, OK, IMMUTABLE)
        return
    for task in state.tasks:
        at = task.awaits
        if at is None or task.program[at] != f"wait {event}":
            continue
        if task.status == "waiting" and task.timer:
            woken = task.saving(at, f"payload {payload}")._replace(timer=0, awaits=None)
            state, rule = state.put(woken), ROUSES
        else:
            rule = LEAVES_CANCELLED if task.status == "cancelled" else TOO_LATE
    yield Outcome(state._replace(events=state.events | {(event, payload)}), OK, rule)


def _manage(state: State, request: Action) -> Outcomes:
    task = state.task(request["task"])
    if task is None:
        yield Outcome(state, {"error": "no such task"}, FINAL)
    elif request.verb == "cancel":
        live = task.status in LIVE
        yield Outcome(state.put(task.cancelled()) if live else state, OK, CANCELS if live else FINAL)
    elif task.status == "failed":
        again = task._replace(status="waiting", attempt=task.attempt + 1, attempts=task.attempts + 1)
        yield Outcome(state.put(again), OK, REVIVES)
    else:
        yield Outcome(state, {"error": "not failed"}, FINAL)


def _claim(state: State, request: Action) -> Outcomes:
    """First cancel what is too old, and fail one expired run. The documents don't say which."""
    if state.run(request.actor):
        yield Outcome(state, {"error": "busy"}, IDLE)
        return
    cause, before = None, state
    for task in state.tasks:
        if task.status in LIVE and task.life == 0:
            state, cause = state.put(task.cancelled()), OUTLIVES
        elif task.status in LIVE and task.delay == 0:
            state, cause = state.put(task.cancelled()), STALLS if task.started else NEVER_STARTS
    expired = [task.failed() for task in state.tasks if task.status == "running" and not task.timer]
    for task in expired:
        rule = RECLAIMS if task.status == "waiting" else GIVES_UP
        yield Outcome(state.put(task), rule=rule, then=request.but("take", rule=rule))
    if not expired or state.due():
        yield Outcome(state, rule=cause or IDLE, then=request.but("take", rule=cause))
    if cause or expired:
        yield Outcome(before, {"task": None}, SKIPS)


def _take(state: State, request: Action) -> Outcomes:
    if not state.due():
        yield Outcome(state, {"task": None}, request["rule"] or NOT_DUE)
    for task in state.due():
        lapsed = set() if task.awaits is None else {(task.awaits, task.attempt)}
        held = task._replace(status="running", timer=LEASE, started=True, timed_out=task.timed_out | lapsed)
        run, rule = Run(request.actor, task.name, task.attempt), request["rule"] or CLAIMS
        reply = (("task", task.name), ("attempt", task.attempt))
        yield Outcome(state.put(held), rule=rule, then=request.but("replay", run=run, reply=reply, rule=rule))
    if state.due():
        yield Outcome(state, {"task": None}, SKIPS)


def _gives(state: State, run: Run, value: str, rule: Rule) -> Outcome[State]:
    moved = run._replace(seen=(*run.seen, value))
    then = Action("replay", run.worker, run=moved, reply=(("gave", value),), rule=rule)
    return Outcome(state, rule=rule, then=then)


def _handle(state: State, request: Action) -> Outcomes:
    """One atomic step of a handler that is moving."""
    run: Run = request["run"]
    task, at, verb = state.task(run.task), len(run.seen), request.verb
    assert task
    operation, saved = (*task.program, "return")[at], (*task.saved, None)[at]
    holds = task.status == "running" and task.attempt == run.attempt
    stopped = Outcome(state, ENDED, STOPS if task.status == "cancelled" else FENCED)
    extended = task._replace(timer=LEASE)
    if verb == "replay" and operation == "step" and saved:
        yield Outcome(state, rule=REPLAYS, then=request.but(run=run._replace(seen=(*run.seen, saved))))
    elif verb == "replay":
        yield Outcome(state._replace(runs=state.runs | {run}), dict(request["reply"]), request["rule"])
    elif verb == "advance" and operation == "step":
        effects = tuple(sorted((*state.effects, f"{task.name}, step {at + 1}, attempt {run.attempt}")))
        yield Outcome(state._replace(effects=effects), rule=IDLE, then=request.but("check"))
    elif verb == "save":
        # The claim may have been lost since the check. A later attempt's checkpoint then stands.
        value = f"attempt {run.attempt}"
        after = extended.saving(at, value) if holds else task.saving(at, saved or value)
        after = after if task.delay is None else after._replace(delay=DELAY)
        yield _gives(
            state.put(after), run, value, CROSSES if not holds else CHECKPOINTS if task.timer else LATE
        )
    elif not holds:
        yield stopped
        # It need not learn of its loss from an operation that writes nothing.
        if verb in ("advance", "doze") and saved is not None and not (operation == "sleep" and saved):
            yield _gives(state, run, saved or "slept", stopped.rule)
        if verb == "advance" and at in dict(task.timed_out):
            yield _gives(state, run, "timed out", stopped.rule)
    elif verb == "heartbeat":
        then = Action("replay", run.worker, run=run, reply=(("gave", "more time"),), rule=EXTENDS)
        yield Outcome(state.put(extended), rule=EXTENDS if task.timer else LATE, then=then)
    elif verb == "fail":
        again = BACKS_OFF if task.most and task.attempt > 1 else RETRIES
        yield Outcome(state.put(task.failed()), ENDED, again if task.attempt < task.attempts else GIVES_UP)
    elif verb == "check":
        yield Outcome(state, rule=IDLE, then=request.but("save"))
    elif operation == "return":
        yield Outcome(
            state.put(task._replace(status="completed", timer=0, result=run.seen)), ENDED, COMPLETES
        )
    elif operation == "sleep":
        yield _sleep(state, request, task, at)
    else:
        yield from _wait(state, run, task, at)


def _sleep(state: State, request: Action, task: Task, at: int) -> Outcome[State]:
    left = task.saved[at]
    if left is None:
        return Outcome(state.put(task.saving(at, SLEEP)), rule=SLEEPS, then=request.but("save time"))
    if request.verb == "save time":
        return Outcome(state.put(task._replace(timer=LEASE)), rule=SLEEPS, then=request.but("doze"))
    if request.verb == "suspend":
        return Outcome(
            state.put(task._replace(status="waiting", timer=request["left"], awaits=None)), ENDED, SLEEPS
        )
    if left:
        return Outcome(state, rule=SLEEPS, then=request.but("suspend", left=left))
    return _gives(state, request["run"], "slept", WAKES)


def _wait(state: State, run: Run, task: Task, at: int) -> Outcomes:
    event, events = task.program[at].removeprefix("wait "), dict(state.events)
    if task.saved[at]:
        yield _gives(state, run, task.saved[at], REPLAYS)
        return
    if (at, task.attempt) in task.timed_out:
        rule = TIMES_OUT if task.awaits == at else STAYS_OUT
        told = task._replace(awaits=None) if task.awaits == at else task
        yield _gives(state.put(told), run, "timed out", rule)
        return
    forgotten = at in dict(task.timed_out)
    if event in events:
        value = f"payload {events[event]}"
        yield _gives(state.put(task.saving(at, value)), run, value, FORGETS if forgotten else RECEIVES)
    else:
        lapsed = [each for each, value in zip(task.program, run.seen, strict=False) if value == "timed out"]
        rule = WAITS_AGAIN if task.program[at] in lapsed else WAITS_NEXT if lapsed else WAITS
        suspended = task._replace(status="waiting", timer=TIMEOUT, awaits=at)
        yield Outcome(state.put(suspended), ENDED, FORGETS if forgotten else rule)
    if forgotten:
        yield _gives(state, run, "timed out", FORGETS)


class DurableTasks(Model[State]):
    bounds = "2 workers, 2 tasks of 2 operations, 2 events, 3 attempts"
    leaves_out = ("cleanup and partitioned queues", "waits for another task's result", "batches")
    rules = tuple(value for value in globals().values() if isinstance(value, Rule))
    interchangeable = WORKERS
    recovery_steps = 40
    always = {
        "one run holds a task": lambda state: len({run[1:3] for run in state.runs}) == len(state.runs),
    }
    sometimes = {
        "an expired claim is taken over": lambda step: step.rule is RECLAIMS,
        "a run that was taken over tries to save": lambda step: step.rule is FENCED,
        "a checkpoint is replayed": lambda step: step.rule is REPLAYS,
        "a wait times out": lambda step: step.rule is TIMES_OUT,
        "an event wakes a task": lambda step: step.rule is ROUSES,
    }
    eventually = {
        "every task ends": Eventually(
            lambda state: not any(task.status in LIVE for task in state.tasks), "a worker keeps claiming"
        )
    }

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterator[Action]:
        if not state.tasks:
            yield from (spawn("task 1", *program) for program in PROGRAMS)
            yield spawn("task 1", "step", "step", backoff=BACKOFF)
            yield spawn("task 1", "step", "step", life=LIFE)
            yield spawn("task 1", "step", delay=DELAY)
            yield spawn("task 1", "step", backoff=BACKOFF, most=MOST_BACKOFF, attempts=3)
            return
        first = state.tasks[0]
        for worker in WORKERS:
            verbs = ("advance", "heartbeat", "fail") if state.run(worker) else ("claim",)
            yield from (Action(verb, worker) for verb in verbs)
        for event in sorted({each[5:] for each in first.program if each.startswith("wait ")}):
            payloads = ("second",) if event in dict(state.events) else ("first", None)
            yield from (Action("emit", "client", event=event, payload=payload) for payload in payloads)
        yield Action("cancel", "client", task=first.name)
        if first.attempts == ATTEMPTS:
            yield Action("retry", "client", task=first.name)
        yield spawn(first.name, "step", "step")
        if len(state.tasks) == 1 and not first.started and first.program == ("wait paid", "step"):
            yield spawn("task 2", *first.program)

    def step(self, state: State, request: Action) -> Outcomes:
        if "run" in request.args:
            return _handle(state, request)
        if verb := {"spawn": _spawn, "emit": _emit, "claim": _claim, "take": _take}.get(request.verb):
            return verb(state, request)
        if request.verb in ("cancel", "retry"):
            return _manage(state, request)
        if run := state.run(request.actor):
            moving = state._replace(runs=state.runs - {run})
            return iter([Outcome(moving, rule=IDLE, then=request.but(run=run))])
        return iter([Outcome(state, {"error": "idle"}, IDLE)])

    def view(self, state: State) -> Any:
        tasks = [
            {
                "task": task.name,
                "status": task.status,
                "attempt": task.attempt,
                "timer": task.timer,
                "steps": [v for op, v in zip(task.program, task.saved, strict=False) if op == "step" and v],
                "result": list(task.result),
            }
            for task in state.tasks
        ]
        return {"tasks": tasks, "events": dict(state.events), "effects": list(state.effects)}

    def deadlines(self, state: State) -> Mapping[str, int]:
        timers = {
            f"{t.name}'s {'claim' if t.status == 'running' else 'wake-up'}": t.timer for t in state.tasks
        }
        lives = {f"{t.name}'s max_duration": t.life for t in state.tasks if t.started and t.status in LIVE}
        delays = {f"{t.name}'s max_delay": t.delay for t in state.tasks if t.status in LIVE}
        return {label: seconds for label, seconds in (timers | lives | delays).items() if seconds}

    def elapse(self, state: State, seconds: int) -> State:
        def less(value: Any) -> Any:
            return max(0, value - seconds) if isinstance(value, int) else value

        return state._replace(
            tasks=tuple(
                task._replace(
                    timer=less(task.timer),
                    life=less(task.life) if task.started else task.life,
                    delay=less(task.delay),
                    saved=tuple(map(less, task.saved)),
                )
                for task in state.tasks
            )
        )

    def crashed(self, state: State, actor: str | None) -> State:
        return state._replace(runs=frozenset(run for run in state.runs if actor not in (None, run.worker)))

    def retry(self, state: State, request: Action) -> Action | None:
        return request if request.actor == "client" else None

    def recover(self, state: State) -> Action | None:
        if state.runs:
            return Action("advance", min(state.runs).worker)
        timers = [task.timer for task in state.tasks if task.status in LIVE]
        if not timers:
            return None
        return Action("clock", seconds=min(timers)) if min(timers) else Action("claim", WORKERS[0])
