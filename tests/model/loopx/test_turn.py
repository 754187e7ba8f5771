"""The Turn and fence models say what LoopX's documents say, and the scripts do what the models assume."""

import json
import subprocess

import pytest
from toys.chains import endings, usual_steps

from aftercrash import Action
from aftercrash.adapters.loopx.turn import reader as turn_reader
from aftercrash.adapters.loopx.turn import records as turn_records
from aftercrash.adapters.loopx.turn import script as turn_script
from aftercrash.model.loopx import fence
from aftercrash.model.loopx.ownership.model import Ownership
from aftercrash.model.loopx.settlement import rules as S
from aftercrash.model.loopx.settlement.model import Settlement
from aftercrash.model.loopx.turn import rules as R
from aftercrash.model.loopx.turn.model import SCRIPTS, Turns
from aftercrash.oracle.oracle import Oracle
from aftercrash.oracle.space import atomic_steps
from aftercrash.traces.failure import Violated

MODEL, FENCE = Turns(Ownership()), fence.Fence(Settlement())
TODO = Action("add", todo="todo 1")
CLAIMED, LEASED = [Action("soften"), TODO.but(claim="a")], [TODO, TODO.but("claim")]
PROGRESS, COMPLETE = Action("turn", result="progress"), Action("turn", result="completion")
RESUME = Action("resume", turn="turn 1")


def play(*actions, state=None, model=MODEL):
    state = state or model.initial()
    for action in actions:
        *_, last = usual_steps(model, state, model.bind(state, action))
        state = last.state
    return last


def held(setup, action, before):
    """The outcome after which a Turn stands before a named step."""
    state = play(*setup).state
    return next(
        each for each in usual_steps(MODEL, state, MODEL.bind(state, action)) if each.then.before == before
    )


def effects(outcome):
    turn = outcome.state.turns[0]
    return turn.finished, turn.writebacks, turn.spends


@pytest.mark.parametrize(
    ("setup", "action", "order"),
    [
        (LEASED, PROGRESS, [(0, 1, 0), (0, 1, 1)]),
        (CLAIMED, COMPLETE, [(1, 0, 0), (1, 1, 0), (1, 1, 1)]),
        ([*CLAIMED, TODO.but("make_last")], COMPLETE, [(0, 1, 0), (0, 1, 1), (1, 1, 1)]),
    ],
)
def test_effects_commit_in_order_and_once_after_a_crash_at_any_step(setup, action, order):
    state = play(*setup).state
    request = MODEL.bind(state, action)
    outcomes = list(usual_steps(MODEL, state, request))
    assert list(dict.fromkeys(map(effects, outcomes))) == [(0, 0, 0), *order]
    for outcome in outcomes:
        turn = outcome.state.turns[0]
        for end in endings(MODEL, MODEL.crashed(outcome.state, None), MODEL.retry(state, request)):
            assert (end.reply["ok"], effects(end)) == (True, order[-1])
            assert end.state.turns[0].hosts == turn.hosts + (not turn.result)


@pytest.mark.parametrize("script", [each for each in SCRIPTS if len(each) > 1])
def test_nothing_commits_without_a_passed_check(script):
    state = play(*CLAIMED).state
    [end] = endings(MODEL, state, MODEL.bind(state, Action("turn", **script)))
    assert (end.reply["ok"], effects(end)) == (False, (0, 0, 0))
    assert end.rule is (R.WRONG_OUTPUT if "answer" in script else S.NO_EVIDENCE)


def test_only_a_repair_lifts_a_failed_check():
    failed = play(*CLAIMED, COMPLETE.but(answer="wrong"), RESUME.but("review", drift=False), RESUME)
    assert (failed.rule, effects(failed)) == (R.ADVICE, (0, 0, 0))
    mended = play(Action("rework", answer="right"), RESUME, state=failed.state)
    assert (effects(mended), mended.state.turns[0].hosts) == ((1, 1, 1), 1)


@pytest.mark.parametrize(
    ("setup", "rival", "rule"),
    [
        (CLAIMED, TODO.but("reword"), R.REWORDED),
        (CLAIMED, TODO.but("reassign", to="b"), R.REPLACED),
        (CLAIMED, TODO.but("withdraw"), R.TOO_LATE),
        (LEASED, TODO.but("transfer", proof="held", to="b", with_claim=True), R.REPLACED),
        (LEASED, TODO.but("release", proof="held"), R.NO_LEASE),
    ],
)
def test_a_rival_bars_a_completion_while_the_host_runs(setup, rival, rule):
    running = held(setup, COMPLETE, "host")
    [end] = endings(MODEL, play(rival, state=running.state).state, running.then)
    assert (end.rule, effects(end)) == (rule, (0, 0, 0))


def test_progress_after_the_lease_expires_is_left_open_and_changes_no_todo():
    running = held(LEASED, PROGRESS, "host")
    expired = MODEL.elapse(running.state, 2700)
    found = list(endings(MODEL, expired, running.then))
    assert {effects(end) for end in found} == {(0, 1, 1), (0, 0, 0)}
    assert {end.state.goal for end in found} == {expired.goal}
    assert [effects(end) for end in endings(MODEL, MODEL.elapse(running.state, 2699), running.then)] == [
        (0, 1, 1)
    ]


def test_a_pause_keeps_the_writeback_and_the_spend_is_owed():
    running = held(CLAIMED, PROGRESS, "host")
    [paused] = endings(MODEL, play(Action("quota", slots=0), state=running.state).state, running.then)
    assert (paused.rule, effects(paused), MODEL.recover(paused.state)) == (R.PAUSED, (0, 1, 0), None)
    restored = play(Action("quota", slots=1), state=paused.state).state
    assert effects(play(MODEL.recover(restored), state=restored)) == (0, 1, 1)


@pytest.mark.parametrize(
    ("change", "resume", "rule"),
    [
        ([Action("rework", answer="wrong")], RESUME, R.NEW_ARTIFACT),
        ([], RESUME.but(validator="stricter"), R.NEW_VERIFIER),
    ],
)
def test_an_old_pass_accepts_nothing_new_but_undoes_nothing(change, resume, rule):
    def resumed(before):
        state = MODEL.crashed(held(CLAIMED, PROGRESS, before).state, None)
        return list(endings(MODEL, play(*change, state=state).state if change else state, resume))

    assert {(end.rule, effects(end)) for end in resumed("write_back")} == {(rule, (0, 0, 0))}
    assert {effects(end) for end in resumed("spend")} == {(0, 1, 1)}


def test_a_lane_is_one_agents_and_ends_with_its_call():
    running = held([*CLAIMED, TODO.but(todo="todo 2", claim="b")], PROGRESS, "host")
    [refused] = [
        outcome
        for _, _, outcome, _ in atomic_steps(MODEL, running.state, MODEL.bind(running.state, PROGRESS))
        if outcome.rule is S.LANE
    ]
    assert refused.reply["error"] == "turn_lane_in_flight"
    assert play(PROGRESS.but(None, "b"), state=running.state).reply["ok"]
    dead = MODEL.crashed(running.state, "a")
    resumed = next(each for each in usual_steps(MODEL, dead, RESUME) if each.then.before == "host")
    assert MODEL.step(resumed.state, running.then) == []


@pytest.mark.parametrize("count", ["host runs", "writebacks", "spends"])
def test_the_oracle_rejects_a_repeat_under_an_old_id(count):
    state = play(*CLAIMED, PROGRESS).state
    oracle = Oracle(MODEL)
    oracle.change(lambda _: state)
    oracle.invoke(1, MODEL.bind(state, RESUME.but("reuse_id")))
    rule, view = oracle.respond(1, "reuse_id", {"ok": False}), MODEL.view(state)
    oracle.readback(view, rule, "reuse_id")
    view["turns"]["turn 1"][count] = 2
    with pytest.raises(Violated, match="still replays"):
        oracle.readback(view, rule, "reuse_id")


def test_no_effect_of_the_old_goal_commits_after_its_recreation():
    recreated = 0
    for running in list(usual_steps(FENCE, FENCE.initial(), fence.OLD))[:-1]:
        for rival in endings(FENCE, running.state, fence.RECREATE):
            before = rival.state.old
            assert not (rival.state.retired and before.prepared)
            recreated += rival.state.retired
            for end in endings(FENCE, rival.state, running.then):
                assert end.state.old.committed <= max(before.committed, before.checkpointed + before.prepared)
    assert recreated


def test_a_recreation_ends_once_the_effect_in_doubt_is_read_back():
    refused = play(fence.OLD.but(writeback="loses its reply"), fence.RECREATE, model=FENCE)
    assert refused.rule is fence.DRAINS
    for resumed in endings(FENCE, refused.state, FENCE.recover(refused.state)):
        [end] = endings(FENCE, resumed.state, FENCE.recover(resumed.state))
        assert (end.state.retired, end.state.old.committed) == (True, 1)


@pytest.mark.parametrize(
    ("answer", "validator", "passes"),
    [("right", "usual", True), ("wrong", "usual", False), ("right", "stricter", False)],
)
def test_the_validator_judges_what_the_host_wrote(tmp_path, monkeypatch, answer, validator, passes):
    nested = json.dumps({"state": "active"})
    monkeypatch.setattr(
        turn_script, "host_result", lambda _, key: {"turn_key": key, "agent_vision_json": nested}
    )
    file = tmp_path / "a sum's file"
    host = turn_script.host(tmp_path, "turn 1", file, "replan", answer)
    said = json.loads(subprocess.check_output(host, input=b'{"a":1,"turn_key":"sha256:1","b":"2"}'))
    assert (said["turn_key"], json.loads(said["agent_vision_json"])["state"]) == ("sha256:1", "active")
    assert (subprocess.call(turn_script.validator(tmp_path, "turn 1", file, validator)) == 0) == passes
    assert turn_records.lines(tmp_path / turn_script.LOG) == ["host turn 1", "validator turn 1"]


def test_the_reader_counts_each_line_of_the_index(tmp_path):
    runs = turn_records.folder(tmp_path) / "runs"
    runs.mkdir(parents=True)
    spend = {"classification": "quota_slot_spent", "effect_ref": "g:a:todo_1:turn-1#quota_spend"}
    rows = [{"classification": "progress", "turn_instance_id": "turn-1"}, spend, spend]
    (runs / "index.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert list(turn_reader.effects(tmp_path)) == [("writeback", "turn-1"), *[("spend", "turn-1")] * 2]


def test_a_turn_that_a_closing_goal_failed_before_its_result_can_be_sent_again():
    opened = list(usual_steps(FENCE, FENCE.initial(), fence.OLD))[1]
    closing = next(usual_steps(FENCE, opened.state, fence.RECREATE)).state
    [failed] = (each for each in FENCE.step(closing, opened.then) if each.state.old.status == "failed")
    assert {end.reply["ok"] for end in endings(FENCE, failed.state, fence.OLD)} == {False}
