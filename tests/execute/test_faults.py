"""Each fault passes a sound store, and catches the flaw that only it can show."""

import pytest
from toys import search

EVERY_FAULT = "crash lost-response pause io-error power-loss"


@pytest.mark.parametrize("flaw", ["sound", "pg-sound"])
def test_a_sound_store_passes_under_every_fault(flaw):
    result = search(flaw, EVERY_FAULT)
    assert (result.verdict, result.errors, result.findings) == ("pass", [], [])
    assert all(result.faults_fired[name] for name in EVERY_FAULT.split())
    assert result.images_checked and result.real_kills


@pytest.mark.parametrize(
    ("flaw", "fault", "steps"),
    [
        ("in-place", "crash", 1),
        ("no-file-sync", "power-loss", 1),
        ("no-folder-sync", "power-loss", 2),
        ("dsync-once", "power-loss", 2),
        ("no-lock", "pause", 3),
        ("swallows", "io-error", 1),
        ("short-write", "io-error", 1),
        ("pg-two-commits", "crash", 1),
        ("pg-async-commit", "power-loss", 2),
        ("pg-blind-retry", "lost-response", 1),
    ],
)
def test_a_flaw_is_caught_and_reduced(flaw, fault, steps):
    result = search(flaw, fault, fail_fast=True)
    finding = result.findings[0]
    assert (result.verdict, finding.steps) == ("violation", steps)
    assert finding.reproduced[0] >= 1
    assert [each.split()[0] for each in finding.counterexample.failure.faults] == [fault]


@pytest.mark.parametrize("flaw", ["no-file-sync", "no-folder-sync", "no-lock", "swallows"])
def test_other_flaws_do_not_show_under_a_crash(flaw):
    assert search(flaw, "crash").verdict == "pass"


def test_the_random_search_alone_fires_every_fault():
    result = search("sound", EVERY_FAULT, kinds=("random",))
    assert (result.verdict, result.exhaustive) == ("pass", [])


def test_two_workers_find_what_one_does():
    one, two = (search("repeats", "crash lost-response", workers=workers) for workers in (1, 2))
    assert one.findings and one.findings == two.findings
    assert (one.traces, one.steps, one.crash_states) == (two.traces, two.steps, two.crash_states)


def test_a_file_that_is_synced_elsewhere_and_moved_in_survives_a_power_loss():
    assert search("drafts-outside", "power-loss").verdict == "pass"


@pytest.mark.parametrize("flaw", ["moves-out", "moves-aside"])
def test_moving_a_file_away_is_a_point(flaw):
    result = search(flaw, kinds=("exhaustive",))
    assert result.findings[0].counterexample.failure.faults == ("crash in add, after unlink tokens.json",)
