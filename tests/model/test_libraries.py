"""The libraries' models, judged alone: what each allows, and what it must never allow."""

import base64
import pickle

import pytest
from packaging.version import Version
from toys.chains import endings

from aftercrash import Action, Subject
from aftercrash.adapters.dbos import reader
from aftercrash.model import pgqueuer as job_leases
from aftercrash.model.absurd import model as durable_tasks
from aftercrash.model.dbos import model as workflows
from aftercrash.model.dbos import rules
from aftercrash.model.dbos import timers as workflow_timers
from aftercrash.oracle.checker import Checker
from aftercrash.oracle.oracle import Oracle
from aftercrash.oracle.space import vet
from aftercrash.scenarios import absurd_leases, dbos_workflows, eventsourcing_log, pgqueuer_leases
from aftercrash.search.policy import SIZES
from aftercrash.search.witnesses import Grain, Witnesses
from aftercrash.traces.failure import Violated

ABSURD, DBOS, PGQUEUER = absurd_leases.scenario, dbos_workflows.scenario, pgqueuer_leases.scenario
HANDOVER = (Action("recover", "b", executor="a"), Action("poll", "b"))
RELEASES = [
    (eventsourcing_log.scenario, "9.5.6"),
    (ABSURD, "0.5.1"),
    (DBOS, "3.9.0"),
    (DBOS, "1.13.0"),
    (PGQUEUER, "1.6.0"),
    (PGQUEUER, "0.25.0"),
]


def model_of(scenario, release=None):
    return scenario.model_for(Subject(Version(release or scenario.adapter.target.pin), "postgresql"))


def allowed(model, *script):
    """Every (reply, readback) that the last action may give, down every branch. A number is time passing."""
    states, last = {model.initial()}, []
    for action in script:
        if isinstance(action, int):
            states = {model.elapse(state, action) for state in states}
        elif action == "crash":
            states = {model.crashed(state, None) for state in states}
        else:
            last = [outcome for state in states for outcome in endings(model, state, action)]
            states = {outcome.state for outcome in last}
    assert last
    return [(outcome.reply, model.view(outcome.state)) for outcome in last]


@pytest.mark.parametrize(("scenario", "release"), RELEASES, ids=lambda each: getattr(each, "name", each))
def test_a_model_keeps_its_own_promises(scenario, release):
    model = model_of(scenario, release)
    vet(model, scenario.starts)
    checker = Checker(model, scenario.faults, scenario.downtime)
    checker.explore(scenario.starts, depth=4, most=60_000, further=True)
    assert (checker.broken, checker.unseen(), checker.dead()) == ({}, [], [])


@pytest.mark.parametrize(
    ("scenario", "unreached"),
    [
        (ABSURD, {durable_tasks.STAYS_OUT, durable_tasks.CROSSES, durable_tasks.SKIPS}),
        (PGQUEUER, set()),
        (DBOS, {rules.REWRITES, rules.ORPHANS, rules.FOLLOWS, rules.STARTS_OVER, rules.SKIPS}),
    ],
    ids=["absurd", "pgqueuer", "dbos"],
)
def test_the_quick_profile_has_a_witness_for_each_rule(scenario, unreached):
    """The others are never the usual outcome, or come only in the recovery that ends a trace."""
    model = model_of(scenario)
    witnesses = Witnesses(model, scenario.starts, SIZES["quick"].explored, "lease-expiry" in scenario.faults)
    reached = {mark for case in witnesses.of(Grain.RULE) for mark in case.marks}
    assert {rule for rule in model.rules if rule.name not in reached} <= unreached


def advance(executor="a", fail=False):
    return Action("advance", executor, workflow=workflows.FIRST, nth=0, fail=fail)


def first_workflow(*script):
    return [view["workflows"][workflows.FIRST] for _, view in allowed(model_of(DBOS), *script)]


def test_a_workflow_cancelled_in_its_last_step_stays_cancelled():
    cancel = Action("cancel", "client", workflow=workflows.FIRST)
    flows = first_workflow(workflows.start("step"), cancel, advance(), advance())
    assert {flow["status"] for flow in flows} == {"CANCELLED"}


def test_a_retried_step_may_repeat_its_stream_write_but_a_workflow_may_not():
    retried = first_workflow(workflows.start("retried step"), advance(fail=True), advance())
    assert ["from a step", "from a step"] in [flow["stream"] for flow in retried]
    script = (workflows.start("write", "step"), advance(), "crash", Action("poll"), advance())
    assert {tuple(flow["stream"]) for flow in first_workflow(*script)} == {("operation 1",)}


def test_a_stale_executor_never_replaces_a_saved_step():
    flows = first_workflow(workflows.start("step"), *HANDOVER, advance("b"), advance("a"))
    assert {tuple(flow["steps"]) for flow in flows} == {("by b",)}


def test_messages_arrive_in_order_and_once():
    sends = map(workflows.send, ("message 1", "message 2", "message 1"))
    flows = first_workflow(workflows.start("recv", "recv"), *sends, advance(), advance(), advance())
    assert [(flow["result"], flow["inbox"]) for flow in flows] == [(["message 1", "message 2"], [])]


@pytest.mark.parametrize("operation", ["sleep", "wait"])
def test_a_recovered_workflow_keeps_its_first_deadline(operation):
    flows = first_workflow(workflows.start(operation), advance(), 100, *HANDOVER, advance("b"))
    assert {flow["timer"] for flow in flows} == {workflow_timers.SECONDS - 100}


@pytest.mark.parametrize(("late", "waiting"), [(-1, True), (0, False)])
def test_a_sleep_ends_on_time(late, waiting):
    script = (workflows.start("sleep"), advance(), workflow_timers.SECONDS + late, advance())
    assert {reply["running"][0]["waiting"] for reply, _ in allowed(model_of(DBOS), *script)} == {waiting}


def test_a_workflow_that_keeps_crashing_is_given_up():
    def statuses(crashes):
        script = (workflows.start("step", recoveries=1), *("crash", Action("poll")) * crashes)
        return {flow["status"] for flow in first_workflow(*script)}

    assert (statuses(1), statuses(2)) == ({"PENDING"}, {"MAX_RECOVERY_ATTEMPTS_EXCEEDED"})


def test_two_runs_commit_one_transaction():
    flows = first_workflow(workflows.start("transaction"), *HANDOVER, advance("b"), advance("a"))
    assert {tuple(flow["rows"]) for flow in flows} == {("by b",)}


def test_the_dbos_reader_runs_no_code_from_the_store():
    assert reader.decode(base64.b64encode(pickle.dumps(["by a"])).decode()) == ["by a"]
    with pytest.raises(pickle.UnpicklingError, match=r"builtins\.print"):
        reader.decode(base64.b64encode(pickle.dumps(print)).decode())


@pytest.mark.parametrize(("release", "running"), [("1.6.0", []), ("0.25.0", ["job 2"])])
def test_a_limit_is_global_only_from_the_first_stable_release(release, running):
    script = (
        job_leases.enqueue("job 1", "serial"),
        job_leases.poll("a", "serial"),
        job_leases.enqueue("job 2", "serial"),
        job_leases.poll("b", "serial"),
    )
    assert [reply["running"] for reply, _ in allowed(model_of(PGQUEUER, release), *script)] == [running]


@pytest.mark.parametrize(("late", "picks"), [(-1, [[]]), (0, [[], ["job 1"]]), (1, [["job 1"]])])
def test_a_dead_workers_job_is_picked_again_even_at_the_limit(late, picks):
    claimed = (job_leases.enqueue("job 1", "serial"), job_leases.poll("a", "serial"), "crash")
    results = allowed(model_of(PGQUEUER), *claimed, job_leases.TIMEOUT + late, job_leases.poll("b", "serial"))
    assert [reply["running"] for reply, _ in results] == picks


def test_a_second_wait_after_a_time_out_suspends_the_task():
    claim, go = Action("claim"), Action("advance")
    spawn = durable_tasks.spawn("task 1", "wait paid", "wait paid")
    ((reply, view),) = allowed(model_of(ABSURD), spawn, claim, go, durable_tasks.TIMEOUT, claim, go, go)
    assert (reply, view["tasks"][0]["timer"]) == (durable_tasks.ENDED, durable_tasks.TIMEOUT)


@pytest.mark.parametrize(("rivals", "steps"), [((), ["attempt 1"]), ((Action("claim", "b"),), [])])
def test_an_expired_claim_saves_until_it_is_taken_over(rivals, steps):
    claimed = (durable_tasks.spawn("task 1", "step", "step"), Action("claim"), durable_tasks.LEASE)
    ((_, view),) = allowed(model_of(ABSURD), *claimed, *rivals, Action("advance"))
    assert view["tasks"][0]["steps"] == steps


def oracle_after(model, action):
    oracle = Oracle(model)
    oracle.change(lambda state: next(endings(model, state, model.bind(state, action))).state)
    return oracle


@pytest.mark.parametrize(
    ("scenario", "first", "verb", "empty_handed"),
    [
        (ABSURD, durable_tasks.spawn("task 1", "step"), "claim", {"task": None}),
        (DBOS, workflows.enqueue(workflows.FIRST), "poll", {"running": []}),
        (eventsourcing_log.scenario, Action("append", event="a new one"), "publish", {"error": "conflict"}),
    ],
    ids=["absurd", "dbos", "eventsourcing"],
)
def test_work_is_passed_over_only_beside_a_rival(scenario, first, verb, empty_handed):
    model = model_of(scenario)
    alone = oracle_after(model, first)
    alone.invoke(1, Action(verb, "b"))
    with pytest.raises(Violated):
        alone.respond(1, verb, empty_handed)

    beside = oracle_after(model, first)
    beside.invoke(1, Action(verb, "a"))
    beside.invoke(2, Action(verb, "b"))
    beside.respond(2, verb, empty_handed)
    if verb != "publish":
        # The rival holds its lock, and has committed nothing.
        beside.readback(model.view(alone.states()[0]), rules.RUNS, verb, running=[1])


def test_a_poll_that_lost_its_connection_may_start_less_but_not_more():
    model, poll = model_of(DBOS), Action("poll")
    [state] = oracle_after(model, workflows.enqueue(workflows.FIRST)).states()
    started = {"running": [{"workflow": workflows.FIRST, "seen": [], "waiting": False}]}
    assert not model.unsure(poll, started)
    assert model.fails_closed(state, poll, {"running": []})
    assert not model.fails_closed(state, poll, started)
