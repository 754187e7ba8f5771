"""What a budget bounds, and what counts as a stall."""

import math

import pytest
from toys import job, search

from aftercrash.execute import bench
from aftercrash.findings import confirm
from aftercrash.run import engine
from aftercrash.search.plan import plan
from aftercrash.search.schedule import schedule


def test_a_slow_reader_is_no_stall(monkeypatch):
    """Every failure comes from an image that was taken seconds before."""
    monkeypatch.setattr(bench, "STALL", 1)
    monkeypatch.setattr(bench, "SLOWER", 0)
    result = search("desk.slow-reader+tears-notes", kinds=("exhaustive",))
    assert result.verdict == "violation" and engine.STALLED not in result.shortfalls


def test_failures_that_wait_out_a_time_out_end_the_search(monkeypatch):
    monkeypatch.setattr(bench, "STALL", 0)
    monkeypatch.setattr(bench, "SLOWER", 0)
    assert engine.STALLED in search("repeats").shortfalls


def test_planning_stops_at_its_deadline_and_claims_no_depth():
    work = job("desk.sound", profile="deep")
    cut, whole = plan(work, deadline=0), plan(work)
    assert cut.cut_short and not whole.cut_short and cut.rules < whole.rules
    late, timely = (schedule(work, whole, [], deadline) for deadline in (0, math.inf))
    assert late.cut_short and late.undone == {("an empty store", 1)}
    assert not timely.cut_short and not timely.undone


def test_past_the_budget_a_failure_is_repeated_once_and_not_reduced(monkeypatch):
    def late(bench, *arguments):
        bench.deadline = 0
        return confirm.confirm(bench, *arguments)

    monkeypatch.setattr(engine, "confirm", late)
    result = search("repeats", budget=600)
    assert result.verdict == "violation"
    assert {(each.reproduced, each.minimal) for each in result.findings} == {((1, 1), False)}


@pytest.mark.parametrize("faults", ["crash", ""])
def test_a_clock_that_does_not_move_is_an_error_whichever_faults_are_on(faults):
    result = search("desk.real-clock", faults)
    assert result.verdict == "error" and "clock did not move" in result.errors[0]
