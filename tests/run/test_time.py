"""What a budget bounds, and what counts as a stall."""

from types import SimpleNamespace

import pytest
from toys import job, search

from aftercrash.execute import bench
from aftercrash.findings import confirm
from aftercrash.run import engine
from aftercrash.search import cases, plan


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


def test_planning_stops_at_its_deadline_and_claims_no_depth(monkeypatch):
    ticks = iter(range(10**9))
    for module in (plan, cases):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: next(ticks)))
    cut = plan.plan(job("desk.sound", profile="deep"), deadline=20)
    whole = plan.plan(job("desk.sound", profile="deep"))
    sizes = [sum(len(unit.cases) for unit in each.units) for each in (cut, whole)]
    assert cut.cut_short and cut.undone and not whole.cut_short and sizes[0] < sizes[1]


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
