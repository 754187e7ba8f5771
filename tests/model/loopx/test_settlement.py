"""The settlement model says what the Turn contract says, and the reader shows what would break it."""

import json

import pytest
from toys.chains import usual_steps

from aftercrash import Action, Store
from aftercrash.adapters.loopx.settlement import reader as settlement_reader
from aftercrash.model.loopx.settlement import rules
from aftercrash.model.loopx.settlement.model import Settlement
from aftercrash.model.loopx.settlement.state import BAD_READBACKS, MATERIAL, NO_VERDICTS, STOPS, State
from aftercrash.oracle.oracle import Oracle
from aftercrash.traces.failure import Violated

MODEL = Settlement()
RUN = Action("run", turn="turn 1")
RETRY = RUN.but(retry=True)
INTRUDE = Action("intrude", "b", turn="turn 1")


def play(*requests, state=None):
    for request in requests:
        *_, last = usual_steps(MODEL, state or State(), request)
        state = last.state
    return last


def is_refused_the_lane(state, request):
    return [each.rule for each in MODEL.step(state, request)] == [rules.LANE]


def stored(outcome, *keys):
    return tuple(MODEL.view(outcome.state)["turn 1"][key] for key in keys)


def effects(outcome):
    return stored(outcome, "writebacks", "spends", "closeouts")


@pytest.mark.parametrize("host", [*MATERIAL, *STOPS])
def test_a_crash_after_any_step_ends_with_each_effect_once(host):
    expected = (0, 0, 0) if host in STOPS else (1, 1, int(host == "terminal"))
    for outcome in usual_steps(MODEL, State(), RUN.but(host=host)):
        saved, runs = outcome.state.turns[0].result, outcome.state.turns[0].host_runs
        end = play(RUN.but(host=host), state=MODEL.crashed(outcome.state, None))
        assert end.reply["ok"]
        assert effects(end) == expected
        assert stored(end, "host runs") == (runs + (not saved),)


def test_a_terminal_completion_closes_out_last():
    _takes_the_lane, *outcomes = usual_steps(MODEL, State(), RUN.but(host="terminal"))
    seen = dict.fromkeys(map(effects, outcomes))
    assert list(seen) == [(0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 1, 1)]


@pytest.mark.parametrize("readback", BAD_READBACKS)
def test_a_doubtful_readback_keeps_the_intent_and_blocks_the_spend(readback):
    held = play(RUN.but(writeback="loses its reply"), RUN.but(readback=readback))
    assert stored(held, "intent", "writebacks", "spends") == ("writeback", 1, 0)
    assert effects(play(RETRY, state=held.state)) == (1, 1, 0)


@pytest.mark.parametrize("validator", ["asks for repair", *NO_VERDICTS])
def test_a_failed_validation_needs_a_retry_and_keeps_the_candidate(validator):
    failed = play(RUN.but(host="repair", validator=validator), RUN)
    assert (failed.rule, effects(failed)) == (rules.RETRY_GATE, (0, 0, 0))
    assert stored(play(RETRY, state=failed.state), "written", "host runs") == ("repair", 1)


def test_the_budget_counts_host_runs_however_they_end():
    timed_out = RUN.but(host="timed out")
    assert play(timed_out, RETRY).reply["ok"]
    assert play(timed_out, timed_out.but(retry=True), RETRY).rule is rules.BUDGET
    cut = play(timed_out, RETRY.but(host="cancelled"), RUN)
    assert (cut.rule, stored(cut, "host runs")) == (rules.BUDGET_INTERRUPTED, (2,))
    assert MODEL.recover(cut.state) is None


def test_a_lane_is_one_agent_and_a_crash_frees_it():
    running = next(usual_steps(MODEL, State(), RUN)).state
    second, other_agent = Action("run", "b", turn="turn 2"), Action("run", "b", turn="turn 3")
    assert is_refused_the_lane(running, second)
    assert play(other_agent, state=running).reply["ok"]
    assert play(second, state=MODEL.crashed(running, "a")).reply["ok"]
    assert is_refused_the_lane(MODEL.crashed(running, "b"), second)


@pytest.mark.parametrize(("other", "same_lane"), [("Todo", True), ("agent", False)])
def test_an_intruder_is_in_the_lane_of_the_agent_that_its_plan_names(other, same_lane):
    state, intrude = play(RUN.but(writeback="times out")).state, INTRUDE.but(other=other)
    inside, end = usual_steps(MODEL, state, intrude)
    running = next(usual_steps(MODEL, state, RUN)).state
    assert is_refused_the_lane(running, intrude) == same_lane
    assert is_refused_the_lane(inside.state, RUN) == same_lane
    assert is_refused_the_lane(inside.state, Action("run", "b", turn="turn 2")) == same_lane
    assert is_refused_the_lane(inside.state, intrude)
    assert not is_refused_the_lane(inside.state, Action("run", "b", turn="turn 3"))

    assert (end.rule, end.reply["ok"], end.state) == (rules.IDENTITY, False, state)
    assert MODEL.crashed(inside.state, "b") == state
    assert MODEL.abandoned(inside.state, inside.then) == [state]


def test_a_wrong_refusal_after_a_race_breaks_the_rule_that_it_would_break_alone():
    first = RUN.but(observer="fails", scheduler="pending")
    oracle = Oracle(MODEL)
    oracle.invoke(1, RUN.but(observer="fails"))
    oracle.invoke(2, first)
    oracle.respond(2, "run", play(first).reply)
    with pytest.raises(Violated) as violated:
        oracle.respond(1, "run", {"ok": False, "status": "raised", "ran_host": False})
    assert violated.value.failure.property == rules.PROJECTION_RESUMES.name


def test_an_old_release_is_not_held_to_later_promises():
    old = Settlement((0, 5, 1))
    running = next(usual_steps(old, State(), RUN)).state
    assert rules.LANE not in old.rules
    assert not old.step(running, RUN.but(None, "b"))
    assert [each.rule for each in old.step(running, INTRUDE.but(other="Todo"))] == [rules.IDENTITY]
    assert old.bind(State(), RUN.but(host="iteration failed")) is None
    assert old.bind(State(), RUN.but(host="foreign"))


@pytest.mark.parametrize(
    ("ledger", "wrong"),
    [
        (["host", "writeback", "spend"], None),
        (["host", "writeback", "spend", "spend"], "spends too high"),
        (["host", "writeback"], "spends too low"),
        (["host", "spend", "writeback"], "in order is false"),
    ],
)
def test_the_reader_shows_a_repeated_missing_or_early_effect(tmp_path, ledger, wrong):
    rows = [json.dumps({"turn": "turn 1", "effect": effect, "result": "progress"}) for effect in ledger]
    (tmp_path / "ledger.jsonl").write_text("\n".join(rows))
    journal = {
        "plan": {"transaction": {"turn_instance_id": "turn-1"}},
        "status": "committed",
        "completed_phases": ["validation", "durable_writeback", "quota_spend"],
        "host_attempt_count": 1,
    }
    (turns := tmp_path / "runtime/goals/g/turns").mkdir(parents=True)
    (turns / f"{'a' * 64}.json").write_text(json.dumps(journal))
    view = settlement_reader.read(Store("file", "2.1.1", tmp_path, tmp_path, {}, tmp_path))

    oracle = Oracle(MODEL)
    oracle.invoke(1, RUN)
    rule = oracle.respond(1, "run", play(RUN).reply)
    if wrong is None:
        assert rule.name in oracle.readback(view, rule, "run")
    else:
        with pytest.raises(Violated) as violated:
            oracle.readback(view, rule, "run")
        assert violated.value.failure.wrong == (f"stored.turn #.{wrong}",)
