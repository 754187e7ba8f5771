import json
from pathlib import Path

import pytest
from toys.till import GENEROUS, TORN, WHOLE, till_fixture  # noqa: F401

from aftercrash import Milestone
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.project import catalog
from aftercrash.report import qualification
from aftercrash.run.schema import Report, Result

OLD_REPORT = Path(__file__).with_name("report_0_1_0.json")
"""Written by 0.1.0: two shards of loopx.settlement, and a comparison and a mutant of the till."""
NAMES_NONE = (', claim="legal internal states"', "")
MILESTONES = [each for each in CLAIMS if isinstance(each, Milestone)]


def declaring(fields):
    return ("import Action,", "import Claim, Milestone, Action,"), (
        "    faults=",
        f"    {fields},\n    faults=",
    )


def statuses(report):
    return {each["name"]: each["status"] for each in (*report["claims"], *report["milestones"])}


def test_a_scenario_that_makes_no_claim_is_told_of_none(till):
    till.suite(NAMES_NONE)
    assert till("run", "--target", till.copy("a", TORN), "--out", "out").code == 1
    assert statuses(till.report()) == {}
    for name in ("report.json", "summary.md", "report.html"):
        text = Path("out", name).read_text()
        assert not [each.name for each in CLAIMS if each not in MILESTONES and each.name in text]
        assert "Claims" not in text


def test_a_claim_that_a_rule_names_is_judged_by_that_rule(till):
    till.suite(("legal internal states", "<b>no gifts</b>"))
    till("run", "--target", till.copy("a", GENEROUS), "--out", "out")
    assert statuses(till.report()) == {"<b>no gifts</b>": "refuted"}
    assert "`<b>no` `gifts</b>`" in Path("out/summary.md").read_text()
    till("run", "--target", till.copy("b", TORN), "--out", "out")
    [claim] = till.report()["claims"]
    assert claim["status"] == "supported" and WHOLE in claim["limits"][0]


def test_declared_claims_get_the_evidence_that_they_ask_for(till):
    claims = 'Claim("sound", evidence="safety"), Claim("tested", evidence="mutants")'
    milestones = 'Milestone("beta", refuted_by="legal internal states"), Milestone("gold")'
    fields = f'claims=[{claims}, {milestones}], milestones=["beta"]'
    till.suite(*declaring(fields), mutants=[("torn", TORN, WHOLE)])
    till("run", "--target", till.copy("a", TORN), "--out", "ran")
    till("mutants", "--out", "planted")
    Path("suite.py").unlink()
    till("merge", "ran", "planted", "--out", "out")
    assert statuses(till.report()) == {
        "sound": "refuted",
        "tested": "supported",
        "legal internal states": "supported",
        "beta": "supported",
        "gold": "not qualified",
    }


def test_a_report_of_the_first_release_merges_with_its_claims_and_lends_them_to_no_other(till):
    till.suite(NAMES_NONE, ("till.books", "till.other"))
    till("run", "--target", till.copy("a", GENEROUS), "--out", "ran")
    till("merge", str(OLD_REPORT), "ran", "--out", "out")
    old, merged = json.loads(OLD_REPORT.read_text()), till.report()
    assert len(old["claims"]) == 9 and len(merged["results"]) == 3
    assert (merged["claims"], merged["milestones"]) == (old["claims"], old["milestones"])


def test_one_scenario_does_not_close_a_milestone_that_rests_on_several():
    alone = Result(
        scenario="loopx.ownership",
        backend="file",
        seed=1,
        profile="quick",
        target={"name": "loopx", "version": "1.0", "digest": ""},
        traces=5,
        search=["random"],
        milestones=["M2"],
        declared_milestones=MILESTONES,
    )
    judged = qualification.milestones(Report(results=[alone]))[1]
    assert judged.status == "partial" and "loopx.turn on file" in judged.limits[0]


def test_loopx_milestones_need_every_backend_of_the_scenarios_that_serve_them():
    scenarios = [catalog.load(each) for each in catalog.bundled() if each.name.startswith("loopx.")]
    assert all(each.claims == CLAIMS for each in scenarios)
    for milestone in MILESTONES:
        serving = {each.name: set(each.backends) for each in scenarios if milestone.name in each.milestones}
        assert {name: set(backends) for name, backends in milestone.needs.items()} == serving


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ('claims=["sound"]', "write Claim(name)"),
        ('claims=[Claim("sound", evidence="safty")]', "write one of rules"),
        ('milestones="beta"', "write a list of names"),
    ],
)
def test_a_mistyped_claim_is_refused(till, fields, advice):
    till.suite(*declaring(fields))
    ran = till("run")
    assert ran.code == 2 and advice in ran.text


def test_a_symptom_refutes_the_claim_of_its_own_rule(till):
    till("run", "--target", till.copy("a", GENEROUS), "--out", "out")
    report = Report.model_validate(till.report())
    [found] = report.results[0].findings
    report.results[0].findings = [found.model_copy(update={"property": WHOLE, "symptoms": [found]})]
    assert [each.status for each in qualification.claims(report)] == ["refuted"]
