"""Ways in which a run could pass wrongly, or blame the target wrongly."""

import pytest
from toys import search

from aftercrash.sandbox.files import folder, seccomp


@pytest.mark.parametrize(
    ("flaw", "faults", "message"),
    [
        ("idle", "crash", "the readback never changed"),
        ("constant-reader", "crash", "the readback never changed"),
        ("cached-reader", "crash", "the readback never changed"),
        ("talks", "", "over the limit of 16 MiB"),
        ("outside", "crash", "outside the watched folder"),
        ("real-clock", "lease-expiry", "clock did not move"),
        ("raises", "crash", "the driver's add raised"),
    ],
)
def test_a_broken_adapter_is_an_error(flaw, faults, message):
    result = search(flaw, faults)
    assert (result.verdict, result.findings) == ("error", [])
    assert message in result.errors[0]


@pytest.mark.parametrize(
    ("flaw", "options", "gap"),
    [
        ("mmap", {}, "through a mapping"),
        ("hard-link", {}, "may be a hard link"),
        ("sound", {"faults": "lease-expiry"}, "the fault lease-expiry never fired"),
        ("unreachable", {"faults": "crash lost-response"}, "never seen: a repeat"),
        ("sound", {"budget": 0}, "no trace was run"),
        ("sound", {"shard": (99, 99)}, "no trace was run"),
    ],
)
def test_missing_coverage_is_inconclusive(flaw, options, gap):
    result = search(flaw, **options)
    assert result.verdict == "inconclusive"
    assert gap in " ".join(result.gaps())


def test_a_failure_that_does_not_repeat_is_kept_and_is_no_pass():
    result = search("flaky", "")
    [found] = result.findings
    assert (result.verdict, found.reproduced[0]) == ("inconclusive", 0) and found.reproduced[1] >= 10


def test_a_failure_that_repeats_only_sometimes_is_a_violation_with_its_count():
    result = search("often", "", fail_fast=True)
    assert result.verdict == "violation" and result.findings[0].reproduced in [(6, 10), (7, 10)]


def test_a_reader_that_shows_the_drivers_memo_is_an_error():
    assert "shows the driver's memo" in search("memo-reader", kinds=("exhaustive",)).errors[0]


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(folder, "LARGEST_FILE", 100)
    assert "tokens.json is over the limit" in search("sound").shortfalls[0]


def test_without_seccomp_the_rest_runs_and_the_gap_is_named(monkeypatch):
    monkeypatch.setattr(seccomp, "missing", lambda: "this kernel lacks it")
    result = search("in-place", "crash lost-response")
    assert result.verdict == "inconclusive" and result.faults_fired["lost-response"]
    assert "no point in a file was covered, as this kernel lacks it" in result.gaps()


def test_a_known_finding_hides_only_itself():
    recorded = search("in-place").findings[0].counterexample
    known = search("in-place", known={"torn": recorded})
    assert (known.verdict, known.findings[0].recorded_as) == ("known", "torn")
    assert search("repeats", known={"torn": recorded}).verdict == "violation"
    assert (
        search("in-place", known={"torn": recorded.model_copy(update={"good": ("0",)})}).verdict
        == "violation"
    )
    elsewhere = recorded.failure.model_copy(update={"faults": ("crash in add, after rename tokens.json",)})
    assert (
        search(
            "in-place",
            known={"torn": recorded.model_copy(update={"failure": elsewhere, "also": (), "steps": ()})},
        ).verdict
        == "violation"
    )


def test_damage_to_the_store_does_not_hide_behind_a_known_wrong_reply():
    known = {"lie": search("lies", "").findings[0].counterexample}
    assert [each.known for each in search("lies", "", known=known).findings] == [True]
    result = search("lies-and-loses", "", known=known)
    assert result.verdict == "violation"
    assert result.findings[0].got.endswith("that reply is known, but not: stored.total too low")


@pytest.mark.parametrize(
    ("flaw", "got"), [("hangs", "no answer in 1 s"), ("forks", "more than 300 processes")]
)
def test_the_watchdog_stops_a_runaway_target(flaw, got):
    result = search(flaw, "", fail_fast=True)
    assert [(each.property, each.got, each.steps) for each in result.findings] == [
        ("every call gets an answer", got, 1)
    ]


def test_an_answer_that_only_a_fault_excuses_is_a_finding_without_one():
    assert [each.expected for each in search("busy", "").findings] == ["a fault first"]


def test_a_fixture_keeps_its_children_through_a_crash():
    assert search("fixture").verdict == "pass"


def test_a_target_that_floods_its_output_still_runs():
    assert search("floods", "lost-response", kinds=("random",)).verdict == "pass"
