"""Each tier finds the flaws that only it can show, and a result says how much of each was done."""

import pytest
from toys import played, search
from toys.till import till_fixture  # noqa: F401

from aftercrash import Action
from aftercrash.search import policy
from aftercrash.traces.trace import RESTART, Fault, Point, Step

SYSTEMATIC = ("exhaustive",)


def tiers(result):
    return {each.name: (each.done, each.total) for each in result.tiers}


def steps(finding):
    """Each step's verb, and the kind of its fault."""
    saved = finding.counterexample.steps
    return [f"{each.do} {each.fault.kind}" if each.fault else each.do for each in saved]


@pytest.mark.parametrize("flaw", ["sound", "in-sqlite"])
def test_a_cheap_store_passes_with_every_tier_whole(flaw):
    result = search(f"ledger.{flaw}", "crash lost-response pause", kinds=SYSTEMATIC, budget=600)
    assert (result.verdict, result.left_work_undone()) == ("pass", False)
    assert list(tiers(result)) == ["rules", "crashes", "recovery", "races", "pairs"]
    assert all(total > 0 for _, total in tiers(result).values())


@pytest.mark.parametrize(
    ("flaw", "fault", "trace"),
    [
        ("show-rewrites", "crash", ["show crash"]),
        ("reuses-draft", "crash", ["book crash", "book"]),
        ("rewrites-when-grown", "crash", [*["book"] * 6, "book crash"]),
        ("moves-aside", "pause", ["book", "book pause", "show"]),
        ("updates-in-place", "pause", ["book pause", "book", "continue"]),
        ("looks-twice", "pause", ["book", "show pause", "book"]),
        ("unlinks-lock", "pause", ["book pause", "book", "book pause"]),
        ("steals-old-locks", "pause", ["book pause", "clock", "book", "continue"]),
    ],
)
def test_a_flaw_is_found_with_no_depth_and_no_walk(flaw, fault, trace):
    result = search(f"ledger.{flaw}", fault, kinds=SYSTEMATIC, budget=600)
    assert trace in [steps(part) for each in result.findings for part in (each, *each.symptoms)]


@pytest.mark.parametrize("flaw", ["start-up-rewrites", "start-up-rewrites-when-grown"])
def test_a_start_up_that_writes_is_crashed(flaw):
    assert search(f"ledger.{flaw}", kinds=SYSTEMATIC).verdict == "violation"


def test_images_that_sqlite_repairs_alike_are_one_crash_state():
    result = search("ledger.in-sqlite", kinds=SYSTEMATIC)
    assert result.crash_states < result.images


def test_the_image_that_stands_for_the_others_is_one_that_is_half_written():
    assert search("ledger.drops-journal", kinds=SYSTEMATIC).verdict == "violation"


def test_a_run_with_too_few_calls_fires_its_fault_and_supports_no_claim(till):
    till.suite(("    faults=", '    calls={"quick": 12},\n    faults='))
    ran = till("run", "--out", "out")
    [result] = till.report()["results"]
    crashes = next(each for each in result["tiers"] if each["name"] == "crashes")
    assert ran.code == 0 and 0 < crashes["done"] < crashes["total"]
    assert f"crashes {crashes['done']}/{crashes['total']}" in ran.text and "depth 0/2" in ran.text
    assert {each["status"] for each in till.report()["claims"]} == {"partial"}


def test_a_profile_stops_by_itself_where_a_scenario_gives_no_calls(monkeypatch):
    monkeypatch.setitem(policy.SIZES, "quick", policy.SIZES["quick"]._replace(seconds=1))
    result = search("ledger.rewrites-when-grown", "pause")
    assert result.budget_cut and result.left_work_undone()


def test_a_power_loss_may_take_what_a_failed_call_wrote_unless_a_reply_has_shown_it():
    failed = Step(Action("book", name="z"), Fault("io-error", Point("sync", "."), "EIO"))
    outage = Step(RESTART, Fault("power-loss", how="all"))
    assert not played("ledger.syncs", failed, outage).sighting
    shown = played("ledger.syncs", failed, Action("show"), outage).sighting
    assert shown.failure.property == "what was acknowledged is kept"
