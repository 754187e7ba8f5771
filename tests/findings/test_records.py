"""What a recorded counterexample excuses, and what it doesn't."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from toys import job, search
from toys.till import GENEROUS, signature, step, till_fixture  # noqa: F401

from aftercrash import targets
from aftercrash.project import catalog, settings
from aftercrash.run import jobs
from aftercrash.run.engine import Run, progress
from aftercrash.run.workers import Pool
from aftercrash.traces.counterexample import Counterexample, Signature, recorded

CAKE_IS_FREE = ('return {"ok": False}', 'return {"ok": item == "cake"}')
"""A defect that no action of the model reaches, so that only a record can show it."""
CAKE = step("refund", "cake")


def outcomes(till):
    return {each["name"]: each["outcome"] for each in till.report()["results"][0]["records"]}


@pytest.mark.parametrize(
    ("status", "code", "said"),
    [("open", 0, "recorded as cake"), ("fixed", 1, "recorded as fixed, in cake"), ("new", 1, "VIOLATION")],
)
def test_a_record_that_fails_is_never_a_pass(till, status, code, said):
    till.copy(".", CAKE_IS_FREE)
    till.trace("counterexamples/cake.json", CAKE, status=status, failure=signature())
    ran = till("run", "--out", "out")
    assert ran.code == code and said in ran.text and "PASS" not in ran.text
    assert outcomes(till) == {"cake": "fails"}
    assert till("run", "--no-records").text.startswith("PASS")


def test_without_records_nothing_is_known(till):
    till.copy(".", GENEROUS)
    till.trace("counterexamples/generous.json", step("refund"), status="open", failure=signature())
    assert [till("run", *more).code for more in ([], ["--no-records"])] == [0, 1]


def test_an_open_record_that_passes_is_announced(till):
    till.trace("counterexamples/cake.json", CAKE, status="open", failure=signature())
    ran = till("run")
    assert ran.code == 0 and "fixed here: cake" in ran.text


def test_an_open_record_that_fails_in_another_way_is_a_violation(till):
    till.copy(".", CAKE_IS_FREE)
    till.trace("counterexamples/cake.json", CAKE, status="open", failure=signature(wrong=["other"]))
    assert till("run", "--out", "out").code == 1 and outcomes(till) == {"cake": "fails in another way"}


@pytest.mark.parametrize(("backend", "code"), [("file", 3), ("sqlite", 0)])
def test_a_record_that_cannot_run_on_its_own_backend_is_no_pass(till, backend, code):
    till.trace("counterexamples/idle.json", {"do": "retry"}, status="fixed", backend=backend)
    ran = till("run")
    assert ran.code == code and "not replayed: idle" in ran.text


def test_a_fixed_record_heads_the_findings_of_its_cause(till):
    till.copy(".", GENEROUS)
    till.trace("counterexamples/generous.json", CAKE, status="fixed", failure=signature())
    till("run", "--out", "out")
    assert [each["recorded_as"] for each in till.report()["results"][0]["findings"]] == ["generous"]


def test_a_projects_record_replaces_a_bundled_one(tmp_path):
    source, name = catalog.Source("loopx.ownership"), "loopx.ownership-superseded-prerequisite"
    bundled = jobs.records(source, settings.Settings(tmp_path))[name]
    (tmp_path / "counterexamples").mkdir()
    (tmp_path / f"counterexamples/{name}.json").write_text(bundled.text().replace('"open"', '"fixed"'))
    assert (bundled.status, jobs.records(source, settings.Settings(tmp_path))[name].status) == (
        "open",
        "fixed",
    )


@pytest.mark.parametrize("faults", [["lease-expiry"], ["lease-expiry, at the deadline"]])
def test_a_record_at_the_deadline_does_not_excuse_a_failure_past_it(faults):
    [found] = search("desk.off-by-one", "lease-expiry").findings
    assert found.signature().faults == ("lease-expiry, at the deadline",)
    record = found.counterexample.model_copy(
        update={"failure": found.signature().model_copy(update={"faults": tuple(faults)})}
    )
    verdicts = [
        search(f"desk.{flaw}", "lease-expiry", known={"late": record}).verdict
        for flaw in ("off-by-one", "never-late")
    ]
    assert verdicts == ["known", "violation"]


@pytest.mark.parametrize("flaw", ["never-late", "tears-notes+tears-loans"])
def test_the_files_of_a_runs_findings_make_all_of_it_known(flaw):
    first = search(f"desk.{flaw}", "crash lease-expiry")
    known = {str(number): each.counterexample for number, each in enumerate(first.findings)}
    assert (first.verdict, search(f"desk.{flaw}", "crash lease-expiry", known=known).verdict) == (
        "violation",
        "known",
    )


def test_a_record_that_needs_a_fault_does_not_excuse_the_failure_without_it(till):
    till.copy(".", CAKE_IS_FREE)
    crashed = step("sell") | {"fault": {"kind": "crash"}}
    needs_crash = signature(faults=["crash in sell, after *"])
    till.trace("counterexamples/cake.json", crashed, CAKE, status="open", failure=needs_crash)
    assert till("run").code == 1


@pytest.mark.parametrize("wildcard", ["*", "**", "* *", "*crash*"])
def test_no_wildcard_stands_for_any_fault(wildcard):
    seen = Signature(property="p", action="v", wrong=("w",), faults=("crash in v, after write f",))
    record = Counterexample(format=1, scenario="s", backend="file", steps=())
    wide, narrow = (
        record.model_copy(update={"failure": seen.model_copy(update={"faults": (each,)})})
        for each in (wildcard, "crash in v, after *")
    )
    assert narrow.describes(seen) and not wide.describes(seen)


def test_the_bundled_records_hold_no_wildcard_for_a_fault_and_no_prose():
    for file, record in recorded([Path(__file__).parents[2] / "counterexamples"]).items():
        for each in record.signatures():
            assert each.key()[2] == each.wrong, file
            assert not any("*" in fault.kind + fault.verb for fault in each.fired()), file


def test_a_reworded_message_is_still_known(till):
    def refusing(words):
        return 'return {"ok": False}', f'return {{"ok": None, "error": {words!r}}}'

    till.copy(".", refusing("there is no such sale"))
    till("run", "--out", ".")
    [file] = Path("counterexamples").glob("*.json")
    assert "such sale" not in file.read_text()
    file.write_text(json.dumps(json.loads(file.read_text()) | {"status": "open"}))
    till.copy(".", refusing("that item was never sold"))
    assert till("run").code == 0
    till.copy(".", refusing("unsold"))
    assert till("run").code == 1


@pytest.mark.parametrize(
    ("baseline", "verdict"),
    [
        ([GENEROUS], "known"),
        ([('return {"ok": False}', 'return {"ok": not books["sold"]}')], "violation"),
        ([], "known"),
    ],
    ids=["has all of it", "has only part of it", "lacks the recorded defect"],
)
def test_a_finding_is_known_only_if_the_baseline_fails_its_trace(till, baseline, verdict):
    till.trace("counterexamples/generous.json", step("refund"), status="open", failure=signature())
    project = settings.load()
    [source] = catalog.own(project)
    target = catalog.load(source).adapter.target
    old, new = (
        targets.install(target, spec, print) for spec in (till.copy("a", *baseline), till.copy("b", GENEROUS))
    )
    run = Run(replace(job("sound"), source=source, installed=new), jobs.records(source, project), lambda: old)
    with Pool(1) as pool:
        list(progress([run], pool))
    assert run.result.verdict == verdict


@pytest.mark.parametrize(("status", "code"), [("open", 1), ("fixed", 0)])
def test_a_failure_before_a_records_fault_is_not_the_recorded_one(till, status, code):
    till.copy(".", CAKE_IS_FREE)
    crashed = step("sell") | {"fault": {"kind": "crash"}}
    needs_crash = signature(faults=["crash in sell, after *"])
    till.trace("counterexamples/late.json", CAKE, crashed, CAKE, status=status, failure=needs_crash)
    if status == "fixed":
        till.trace("counterexamples/cake.json", CAKE, status="open", failure=signature())
    assert till("run", "--out", "out").code == code and outcomes(till)["late"] == "fails in another way"


def test_an_open_record_that_passes_excuses_no_other_trace(till):
    till.copy(".", ('return {"ok": False}', 'return {"ok": item == "tea"}'))
    till.trace("counterexamples/cake.json", CAKE, status="open", failure=signature())
    ran = till("run")
    assert ran.code == 1 and "fixed here: cake" in ran.text and "that looks like cake" in ran.text


def test_a_flaky_record_that_passes_by_luck_is_still_known():
    record = search("desk.jitters", "", fail_fast=True).findings[0].counterexample
    assert (
        search("desk.jitters", "", known={"jitter": record.model_copy(update={"steps": ()})}).verdict
        == "known"
    )
