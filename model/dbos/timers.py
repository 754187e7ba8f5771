"""The operations of `Workflows` that take time: "sleep", and "wait", which is a receive with a time-out.

A run looks for a message, saves its deadline unless an earlier run has, and then dozes. Each later `advance`
lets it see whether the wait is over.
"""

from __future__ import annotations

from aftercrash import Action, Outcome, Rule
from aftercrash.model.dbos import rules
from aftercrash.model.dbos.state import Outcomes, Run, State, Workflow, go

SECONDS = 600
VERBS = ("look", "time", "doze")


def step(state: State, request: Action, flow: Workflow, run: Run) -> Outcomes:
    sleeps = flow.operation(run) == "sleep"
    if request.verb == "look":
        timing = state.swap(run, run._replace(due=SECONDS))
        yield go(timing, request, rules.FINDS if flow.inbox else rules.RUNS, "time", found=bool(flow.inbox))
        if flow.inbox:
            yield go(state, request, rules.FINDS, "save")
        # DBOS parks one of two executions on an executor, and does not say which.
        stopped = state.swap(run, None)
        for other in () if sleeps else stopped.runs_of(run.executor, flow.name):
            if other.waiting:
                yield go(stopped.saved_by(other), request, rules.STALE)
    elif request.verb == "time":
        yield _time(state, request, flow, run, sleeps)
    elif request.verb == "doze":
        if flow.timer:
            yield go(state.swap(run, run._replace(waiting=True)), request, request["rule"])
        if flow.inbox or not flow.timer:
            yield _end(state, request, flow, run, rules.ROUSES if flow.inbox else rules.OVERDUE)
    else:
        notified = request.get("notified", False)
        if flow.timer and not (notified and flow.inbox):
            yield go(state, request, rules.NOT_EARLY)
        if flow.inbox or not flow.timer or (notified and flow.result_for(run)):
            rule = rules.WAKES if sleeps else rules.ROUSES if flow.timer else rules.TIMES_OUT
            yield _end(state, request, flow, run, rule)


def _time(state: State, request: Action, flow: Workflow, run: Run, sleeps: bool) -> Outcome[State]:
    timed, rule = run._replace(due=0), rules.KEEPS_TIME[flow.operation(run)]
    state = state.swap(run, timed)
    if flow.timer is None:
        state, rule = (
            state.put(flow._replace(timer=run.due)).saved_by(timed),
            rules.SLEEPS if sleeps else rules.WAITS,
        )
    if request["found"]:
        return go(state, request, rules.FINDS, "save")
    return go(state, request, rules.OVERDUE if flow.timer == 0 else rule, "doze")


def _end(state: State, request: Action, flow: Workflow, run: Run, rule: Rule) -> Outcome[State]:
    if flow.operation(run) == "wait":
        return go(state, request, rule, "save")
    slept = flow if flow.result_for(run) else flow._replace(saved=(*flow.saved, "done"))
    return go(state.swap(run, run.given("done")).put(slept), request, rule)


def elapse(state: State, seconds: int) -> State:
    return state._replace(
        flows=tuple(flow._replace(timer=flow.timer and max(0, flow.timer - seconds)) for flow in state.flows),
        runs=tuple(run._replace(due=max(0, run.due - seconds)) for run in state.runs),
    )
