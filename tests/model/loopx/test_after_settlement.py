"""The models that go past settlement are sound, and their oracle refuses what their contracts forbid."""

import json
import subprocess
import sys

import pytest
from toys.chains import usual_steps

from aftercrash import Action
from aftercrash.adapters.loopx.delivery import service as delivery_service
from aftercrash.adapters.loopx.surfaces import children as surfaces_children
from aftercrash.model.loopx import delivery, monitor, successor
from aftercrash.model.loopx.continuity import LOOK
from aftercrash.model.loopx.delegation import rules as delegation_rules
from aftercrash.oracle.checker import Checker
from aftercrash.oracle.oracle import Oracle
from aftercrash.scenarios import loopx_delegation, loopx_delivery, loopx_monitor, loopx_successor
from aftercrash.traces.failure import Violated

SUCCESSOR, MONITOR = loopx_successor.scenario, loopx_monitor.scenario
DELIVERY, DELEGATION = loopx_delivery.scenario, loopx_delegation.scenario
PUMP = Action("pump", "app", service="up")
CHANGE = loopx_monitor.POLL.but(material=True, successor="follow-up")
APPROVE = Action("decide", "user", gate="gate 1", outcome="approve")
EVERY = pytest.mark.parametrize(
    "scenario", [SUCCESSOR, MONITOR, DELIVERY, DELEGATION], ids=lambda scenario: scenario.name
)


def steps(model, state, action):
    """The usual outcome of each atomic step of an action."""
    request = model.bind(state, action)
    assert request, f"{action} names nothing"
    return usual_steps(model, state, request)


def play(scenario, start, *actions):
    """The last outcome of a start's actions and then these, with the state that it leaves."""
    model, state, last = scenario.model, scenario.model.initial(), None
    [setup] = (each.actions for each in scenario.starts if each.name == start)
    for action in (*setup, *actions):
        if action.verb == "clock":
            state = model.elapse(state, action["seconds"])
        else:
            *_, last = steps(model, state, action)
            state = last.state
    return last._replace(state=state)


def recovered(model, state):
    while action := model.recover(state):
        if action.verb == "clock":
            state = model.elapse(state, action["seconds"])
        else:
            state = [*steps(model, state, action)][-1].state
    return state


def objection(model, state, action, reply, **stored):
    """The rule that the oracle names, given this reply and these changes to the usual readback."""
    oracle = Oracle(model)
    oracle.change(lambda _: state)
    oracle.invoke(1, model.bind(state, action))
    usual = model.view([*steps(model, state, action)][-1].state)
    with pytest.raises(Violated) as caught:
        oracle.readback(usual | stored, oracle.respond(1, action.verb, reply), action.verb)
    return caught.value.failure.property


@EVERY
def test_the_model_keeps_its_own_promises(scenario):
    checker = Checker(scenario.model, scenario.faults, scenario.downtime)
    checker.explore(scenario.starts, 4, 100_000, further=False)
    assert (checker.broken, checker.unseen(), checker.dead()) == ({}, [], [])


@EVERY
def test_each_mutant_names_a_rule_of_its_model(scenario):
    assert scenario.mutants
    assert {mutant.breaks for mutant in scenario.mutants} <= {rule.name for rule in scenario.model.rules}


def test_an_open_gate_is_an_unmet_assumption_and_not_progress():
    model = SUCCESSOR.model
    [promise] = model.eventually.values()
    closed = recovered(model, play(SUCCESSOR, "a gate").state)
    assert (promise.done(closed), promise.gate(closed), closed.calls) == (False, "the user's decision", 0)
    approved = recovered(model, play(SUCCESSOR, "a gate", APPROVE).state)
    assert (promise.done(approved), approved.calls) == (True, 1)


def test_a_successor_that_stays_quiet_is_refused():
    state = play(SUCCESSOR, "a deferred successor", loopx_successor.FINISH).state
    assert (
        objection(SUCCESSOR.model, state, Action("wake"), {"ok": True, "woke": None}) == successor.WAKE.name
    )


def test_the_last_look_asks_the_servers_after_a_crash():
    model, state = SUCCESSOR.model, play(SUCCESSOR, "a gate").state
    assert not model.recover(state)["servers"]
    assert model.recover(model.crashed(state, None))["servers"]


def test_a_surface_that_hides_a_gate_is_refused():
    model, state = SUCCESSOR.model, play(SUCCESSOR, "a gate").state
    shown = play(SUCCESSOR, "a gate", LOOK).reply
    hidden = shown | {"mcp": shown["mcp"] | {"ask": []}}
    assert objection(model, state, LOOK, hidden) == successor.LOOKS[successor.GATED].name


def test_a_todo_that_lost_its_gate_may_not_stay_quiet():
    drop = Action("drop", gate="gate 1")
    state, shown = play(SUCCESSOR, "a gate", drop, LOOK)[:2]
    quiet = shown | {"cli": shown["cli"] | {"repair": None}}
    assert objection(SUCCESSOR.model, state, LOOK, quiet) == successor.LOOKS[successor.UNAPPROVED].name


def test_a_stop_that_leaves_its_host_alive_is_refused():
    state, reply = play(DELEGATION, "two tasks").state, {"ok": True, "phase": "settled", "host lives": True}
    stop = Action("interrupt", op=1)
    assert objection(DELEGATION.model, state, stop, reply) == delegation_rules.STOP_HOST.name


@pytest.mark.parametrize("stored", [{"successors": ["open", "open"]}, {"spends": 1}, {"receipts": [1, 1]}])
def test_a_poll_has_one_successor_one_receipt_and_no_spend(stored):
    state = play(MONITOR, "a selected monitor").state
    assert objection(MONITOR.model, state, CHANGE, {"ok": True}, **stored) == monitor.SUCCESSOR.name


def test_only_a_committed_observation_outlives_its_lease():
    model, before = MONITOR.model, play(MONITOR, "a lease about to end").state
    request = model.bind(before, loopx_monitor.POLL)
    observed = model.step(before, request)[0].state
    rules = [model.step(model.elapse(state, 5), request)[0].rule for state in (before, observed)]
    assert rules == [monitor.NO_LEASE, monitor.SETTLES_LATE]


@pytest.mark.parametrize(
    "stored",
    [{"transcript": ["conclusion"] * 2}, {"messages": ["conclusion"] * 2}, {"elsewhere": ["conclusion"]}],
)
def test_a_result_twice_or_in_the_wrong_place_is_refused(stored):
    state = play(DELIVERY, "a result for Lark").state
    assert objection(DELIVERY.model, state, PUMP, {"ok": True}, **stored) == delivery.SEND.name


def test_a_crash_in_the_pump_repeats_a_send_only_if_it_was_not_recorded():
    model, state = DELIVERY.model, play(DELIVERY, "a result for Lark").state
    sends = {}
    for outcome in steps(model, state, PUMP):
        [left], [end] = outcome.state.results, recovered(model, outcome.state).results
        assert end.status == "delivered"
        sends[left.status, left.sends] = end.sends
    assert sends == {("queued", 0): 1, ("queued", 1): 2, (delivery.UNSURE, 1): 1, ("delivered", 1): 1}


def test_the_service_keys_a_send_by_its_address_and_text(tmp_path):
    service = delivery_service.Service(tmp_path, "up")
    for address, text in (("x", "one"), ("x", "one"), ("x", "two"), ("y", "one")):
        service.send_with_attempt({"source_id": address}, {"session_id": "s"}, {}, text, lambda attempt: None)
    keys = [send["key"] for send in delivery_service.sends(tmp_path)]
    assert (len(keys), len(set(keys)), keys[0]) == (4, 3, keys[1])


def test_a_repair_settles_with_one_host_run_and_one_spend():
    [op] = play(DELEGATION, "wrong output, repaired", loopx_delegation.REVALIDATE).state.operations
    assert (op.status, op.hosts, op.spends) == ("accepted", 1, 1)


@pytest.mark.parametrize("start", ["a slow check", "17 levels", "66 operations"])
def test_sources_past_a_limit_are_unavailable(start):
    [action] = DELEGATION.model.actions(play(DELEGATION, start).state)
    assert play(DELEGATION, start, action).rule == delegation_rules.LIMIT


def test_a_forked_child_has_its_own_streams_environment_and_status():
    program = f"""
import os, sys
from subprocess import PIPE
from {surfaces_children.__name__} import Child
def main():
    print(input() + os.environ["WORD"], os.getpid() != parent)
    return 3
parent = os.getpid()
child = Child([sys.executable], main=main, stdin=PIPE, stdout=PIPE, text=True, env={{"WORD": "b"}})
print(__import__("json").dumps([child.communicate("a")[0], child.returncode]))
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert json.loads(printed) == ["ab True\n", 3]


@pytest.mark.parametrize(
    ("scenario", "verb", "reply", "unsure"),
    [
        (MONITOR, "beat", {"run": "monitor"}, False),
        (MONITOR, "beat", {"run": None}, False),
        (MONITOR, "beat", {"run": None, "blocked": True}, True),
        (MONITOR, "beat", {"unknown": "local_authority_provider_open_failed"}, True),
        (SUCCESSOR, "wake", {"ok": True, "woke": "next"}, False),
        (SUCCESSOR, "wake", {"ok": True, "woke": None}, False),
        (SUCCESSOR, "wake", {"ok": True, "woke": None, "blocked": True}, True),
        (DELEGATION, "start", {"ok": True, "status": "accepted", "use": None, "adoptions": []}, False),
        (DELEGATION, "start", {"ok": True, "status": "rejected", "use": None, "adoptions": []}, False),
        (DELEGATION, "start", {"ok": False, "error": "no code"}, True),
        (DELEGATION, "adopt", {"ok": True, "status": "accepted", "adoptions": ["current"]}, False),
        (DELEGATION, "adopt", {"ok": True, "status": "accepted", "adoptions": ["unavailable"]}, True),
        (DELEGATION, "stop", {"ok": True, "phase": "settled"}, False),
        (DELEGATION, "stop", {"ok": True, "phase": "requested"}, True),
    ],
)
def test_a_reply_under_a_fault_is_excused_only_if_it_says_nothing(scenario, verb, reply, unsure):
    assert scenario.model.unsure(Action(verb, op=1), reply) == unsure


def test_a_worker_that_gave_up_must_not_have_stored_an_acceptance():
    model, start = DELEGATION.model, loopx_delegation.FIRST
    hired = play(DELEGATION, "two tasks").state
    oracle = Oracle(model)
    oracle.change(lambda _: hired)
    oracle.invoke(1, start)
    reply = {"ok": True, "status": "rejected"}
    assert oracle.end_early(1, lambda state: model.fails_closed(state, start, reply))
    assert {state.operation(1).status for state in oracle.states()} == {"rejected"}


def test_another_script_for_the_member_is_not_another_brief():
    start = Action("start", op=1)
    assert play(DELEGATION, "two tasks", start, start.but(host="wrong")).rule == delegation_rules.SAME
    assert (
        play(DELEGATION, "two tasks", start, start.but(purpose="another")).rule == delegation_rules.CONFLICT
    )


@pytest.mark.parametrize(("earlier", "answers"), [(False, ["monitor"]), (True, ["monitor", None])])
def test_a_retried_heartbeat_waits_only_for_another_that_owes_its_poll(earlier, answers):
    state = monitor.State(due=0, beats=(monitor.Beat(selected=earlier), monitor.Beat(selected=True)))
    outcomes = monitor.Monitors().step(state, Action("beat", beat=2))
    assert [outcome.reply["run"] for outcome in outcomes] == answers
