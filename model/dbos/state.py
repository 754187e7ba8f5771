"""The state of `Workflows`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from aftercrash import Action, Outcome, Rule

ACTIVE, EXCEEDED = ("ENQUEUED", "PENDING"), "MAX_RECOVERY_ATTEMPTS_EXCEEDED"
STEPS = ("step", "retried step")


class Run(NamedTuple):
    executor: str
    workflow: str
    seen: tuple[str, ...] = ()
    """What each operation so far gave it."""
    owns: bool = True
    moving: bool = True
    new: bool = False
    """It has not been counted against a limit on recoveries yet."""
    waiting: bool = False
    """It is inside a sleep or a wait."""
    due: int = 0
    """Seconds to a deadline that it has chosen and not saved yet."""

    def given(self, value: str) -> Run:
        return self._replace(seen=(*self.seen, value), moving=True, waiting=False)


class Workflow(NamedTuple):
    name: str
    program: tuple[str, ...]
    status: str = "ENQUEUED"
    queued: bool = False
    """It counts toward the application's queue. DBOS's internal queue has no limit."""
    key: str | None = None
    """Its deduplication id, which it holds while it is active."""
    executor: str = ""
    """Whose recovery must find it while it is pending."""
    named: frozenset[str] = frozenset()
    """Whose recovery may."""
    saved: tuple[str, ...] = ()
    inbox: tuple[str, ...] = ()
    keys: frozenset[str] = frozenset()
    """The idempotency keys of the messages sent to it."""
    stream: tuple[str, ...] = ()
    event: str | None = None
    row: str | None = None
    """What its transaction wrote to the application's database."""
    priority: int = 0
    timer: int | None = None
    """Seconds left of its sleep or wait, once that is saved."""
    recoveries: int | None = None
    """Its max_recovery_attempts."""
    taken: int = 0
    ran: int = 0
    """How often an executor took it, and how often its code then ran. DBOS may count either."""
    revived: bool = False

    def operation(self, run: Run) -> str:
        return (*self.program, "return")[len(run.seen)]

    def result_for(self, run: Run) -> str | None:
        return (*self.saved, None)[len(run.seen)]

    def ended(self, status: str) -> Workflow:
        return self._replace(status=status, executor="", named=frozenset())


class State(NamedTuple):
    flows: tuple[Workflow, ...] = ()
    runs: tuple[Run, ...] = ()
    """Both are in order of creation."""
    up: frozenset[str] = frozenset()
    effects: tuple[str, ...] = ()
    handovers: int = 0

    def flow(self, name: str) -> Workflow | None:
        return next((flow for flow in self.flows if flow.name == name), None)

    def flow_of(self, run: Run) -> Workflow:
        return next(flow for flow in self.flows if flow.name == run.workflow)

    def running(self, executor: str) -> list[dict[str, object]]:
        """What an executor says of its runs."""
        return [
            {"workflow": run.workflow, "seen": list(run.seen), "waiting": run.waiting}
            for run in self.runs_of(executor)
        ]

    def runs_of(self, executor: str, workflow: str | None = None) -> list[Run]:
        runs = (run for run in self.runs if run.executor == executor and workflow in (None, run.workflow))
        return sorted(runs, key=lambda run: run.workflow)

    def pending_in_queue(self) -> list[Workflow]:
        return [flow for flow in self.flows if flow.queued and flow.status == "PENDING"]

    def put(self, flow: Workflow) -> State:
        if self.flow(flow.name) is None:
            return self._replace(flows=(*self.flows, flow))
        return self._replace(flows=tuple(flow if each.name == flow.name else each for each in self.flows))

    def release(self, flow: Workflow) -> State:
        """Store a workflow, and make all of its runs stale."""
        runs = tuple(
            run._replace(owns=False) if run.workflow == flow.name and run.owns else run for run in self.runs
        )
        return self.put(flow)._replace(runs=runs)

    def pass_to(self, run: Run) -> State:
        """A stale run becomes the owner of its pending workflow."""
        flow = self.flow_of(run)
        passed = self.release(flow._replace(executor=run.executor, named=flow.named | {run.executor}))
        return passed.swap(run, run._replace(owns=True))

    def swap(self, run: Run, new: Run | None) -> State:
        # By identity, as an executor can have two equal runs.
        return self._replace(runs=tuple(filter(None, (new if each is run else each for each in self.runs))))

    def saved_by(self, run: Run) -> State:
        """A run that saves something for a pending workflow owns it from then on."""
        return self.pass_to(run) if self.flow_of(run).status == "PENDING" and not run.owns else self


Outcomes = Iterator[Outcome[State]]


def go(state: State, request: Action, rule: Rule, verb: str = "answer", **args: Any) -> Outcome[State]:
    """An atomic step after which the request goes on as `verb`."""
    return Outcome(state, rule=rule, then=request.but(verb, rule=rule, **args))
