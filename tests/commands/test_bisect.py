"""`bisect` and `shrink`."""

import json
import subprocess
from itertools import combinations
from pathlib import Path

import pytest
from toys.till import GENEROUS, signature, step, till_fixture  # noqa: F401

from aftercrash import targets
from aftercrash.commands.bisect import narrow

BROKEN = ("import json, os", "import json, os, nothing")


def history(till, *versions):
    """One commit for each list of edits, tagged c0, c1 and so on."""
    who = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    till.trace("refund.json", step("refund"))
    Path(".gitignore").write_text("__pycache__\n")
    subprocess.run([*who, "init", "-q"], check=True)
    for number, edits in enumerate(versions):
        till.copy(".", *edits)
        for words in (
            ["add", "."],
            ["commit", "-q", "--allow-empty", "-m", f"Step {number}"],
            ["tag", f"c{number}"],
        ):
            subprocess.run([*who, *words], check=True)


def test_narrowing_never_loses_the_turn_whatever_is_skipped():
    for turn in range(1, 7):
        for skipped in (each for size in range(4) for each in combinations(range(1, 6), size)):
            found = narrow(range(7), lambda each: None if each in skipped else each >= turn)  # noqa: B023
            assert turn in found and set(found[:-1]) <= set(skipped)


def test_commits_are_bisected_in_both_directions_and_over_a_url(till):
    history(till, [], [], [GENEROUS], [GENEROUS], [])
    ran = till("bisect", "refund.json", "--good", "c0", "--bad", "c3")
    assert (
        ran.code == 0 and ran.text.splitlines()[-1].startswith("first bad:") and ran.text.endswith("Step 2\n")
    )
    url = f"git+file://{till.root}"
    ran = till("bisect", "refund.json", "--good", url, "--bad", f"{url}@c2")
    assert ran.code == 0 and "first good:" in ran.text and ran.text.endswith("Step 4\n")
    till.copy(".", GENEROUS)
    assert till("bisect", "refund.json", "--good", "c4", "--bad", ".").text.endswith(
        "the uncommitted changes\n"
    )


def test_a_commit_that_cannot_be_judged_widens_the_answer(till):
    history(till, [], [BROKEN], [GENEROUS])
    ran = till("bisect", "refund.json", "--good", "c0", "--bad", "c2")
    assert ran.code == 3 and [line[-6:] for line in ran.text.splitlines()[-2:]] == ["Step 1", "Step 2"]


def test_releases_are_bisected(till, monkeypatch):
    install, listed = targets.install, ["0.9", "1.0", "1.2", "1.10", "2.0", "3.0"]
    for index, version in enumerate(listed):
        till.copy(version, ('"1.0"', f'"{version}"'), *[GENEROUS] * (index >= 3))

    def from_folder(target, spec, say):
        return targets.replace(install(target, f"./{spec.partition('==')[2]}", say), spec=spec)

    monkeypatch.setattr(targets, "install", from_folder)
    monkeypatch.setattr(targets, "releases", lambda target: listed)
    ran = till(
        "bisect", till.trace("refund.json", step("refund")), "--good", "till==1.0", "--bad", "till==2.0"
    )
    assert ran.code == 0 and ran.text.endswith("first bad: till 1.10\n")


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [("c0", "c1", "does not fail on --bad"), ("c2", "c3", "fails on --good"), ("c2", "c2", "ancestor")],
)
def test_the_ends_are_checked(till, good, bad, message):
    history(till, [], [], [GENEROUS], [GENEROUS])
    ran = till("bisect", "refund.json", "--good", good, "--bad", bad)
    assert ran.code == 2 and message in ran.text


def test_a_record_vouches_for_no_other_failure(till):
    history(till, [], [GENEROUS])
    other = signature(wrong=["reply.ok is absent"])
    till.trace("other.json", step("refund"), failure=other, summary="Another defect.", good=["1.0"])
    ran = till("bisect", "other.json", "--good", "c0", "--bad", "c1")
    assert ran.code == 2 and "in a way that it does not record" in ran.text
    assert till("replay", "other.json", "--export").code == 1
    page = Path("out/other.md").read_text()
    assert "Another defect" not in page and "Does not fail" not in page


def test_shrink_keeps_the_record_and_a_cut_off_one_says_so(till):
    steps = [step("sell", "jam"), step("sell"), step("refund"), step("refund")]
    words = ("shrink", till.trace("long.json", *steps, status="open", summary="Free money."))
    shrunk = Path("out/counterexamples/long-shrunk-file.json")
    assert till(*words).code == 2 and not shrunk.exists()
    till.copy(".", GENEROUS)
    ran = till(*words, "--budget", "0")
    assert ran.code == 3 and "cut off" in ran.text and json.loads(shrunk.read_text())["steps"] == steps
    assert till(*words).code == 0
    saved = json.loads(shrunk.read_text())
    assert (saved["steps"], saved["summary"], saved["failure"]) == (
        [step("refund")],
        "Free money.",
        signature(),
    )
