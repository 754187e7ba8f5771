"""Calls that overlap: whose points are whose, and what a hold excuses."""

import time

import pytest
from toys import job, played

from aftercrash import Action
from aftercrash.run.workers import Worker
from aftercrash.traces.counterexample import Counterexample
from aftercrash.traces.trace import CONTINUE, Fault, Point, Step, Trace

HI, HO = Action("write", "a", note="hi"), Action("write", "b", note="ho")
AT_WRITE, AT_RENAME = Fault("pause", Point("write", "draft")), Fault("pause", Point("rename", "desk.json"))


def test_a_rival_that_raises_at_once_is_a_finding():
    assert played("desk.impatient", Step(HI, AT_RENAME), HO).sighting.failure.wrong == (
        "raised BlockingIOError",
    )


def test_a_held_call_that_raises_once_it_goes_on_is_a_finding():
    found = played("desk.no-lock", Step(HI, AT_RENAME), HO, CONTINUE).sighting
    assert found.failure.wrong == ("raised FileNotFoundError",)


def test_a_rival_that_waits_out_its_time_out_behind_a_hold_is_retried():
    with Worker() as worker:
        bench = worker.bench_for(job("desk.times-out"))
        bench.sandbox.watch(True)
        execution = bench.fresh()
        execution.play(Trace((), (Step(HI, AT_RENAME), Step(HO))))
        [rival] = execution.calls.running()
        bench.sandbox.wait(lambda: rival.call.answer is None)
        assert rival.call.raised == "BlockingIOError" and time.monotonic() > rival.waiting_since + 2
        execution.recover()
        assert not execution.failure and execution.judge.view["note"] == "ho"


def test_a_call_can_be_held_twice_and_the_trace_can_be_saved():
    run = played("desk.sound", Step(HI, AT_WRITE), Step(CONTINUE, AT_RENAME), HO, CONTINUE)
    assert (run.sighting, run.missed) == (None, None)
    assert [each.note for each in run.events[:3]] == ["held", "held", "blocked"]
    found = played("desk.no-lock", Step(HI, AT_WRITE), Step(CONTINUE, AT_RENAME), HO, CONTINUE).sighting
    saved = Counterexample.of(found, "desk.no-lock", "file", "0")
    assert Counterexample.model_validate_json(saved.text()).trace() == found.trace


@pytest.mark.parametrize("how", ["", "caller"])
def test_a_call_can_be_crashed_after_it_was_held(how):
    crash = Fault("crash", AT_RENAME.at, how)
    run = played("desk.sound", Step(HI, AT_WRITE), HO, Step(CONTINUE, crash))
    assert (run.sighting, run.missed) == (None, None) and run.records[-1].fault.kind == "crash"


@pytest.mark.parametrize(
    ("flaw", "first", "second", "hold"),
    [
        ("desk.sound", HI, HO, AT_WRITE),
        (
            "pg-sound",
            Action("add", "a", token="t1"),
            Action("add", "b", token="t2"),
            Fault("pause", Point("query", "COMMIT of UPDATE total")),
        ),
    ],
)
def test_the_points_of_a_freed_call_are_its_own(flaw, first, second, hold):
    run = played(flaw, Step(first, hold), second, CONTINUE, points=True)
    alone = [each.point for each in played(flaw, first, second, points=True).records[1].points]
    rivals = [each.point for record in run.records for each in record.points if each.call == second]
    assert run.events[1].note == "blocked" and rivals == alone[:-1]
    assert {each.call for each in run.records[2].points} == {first, second}


def test_a_rival_that_sleeps_by_itself_is_not_taken_for_blocked():
    for earlier in ([], [HO]):
        assert played("desk.no-lock+dawdles", *earlier, Step(HI, AT_RENAME), HO, CONTINUE).sighting
