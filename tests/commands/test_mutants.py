import pytest
from toys.till import GENEROUS, REFUSED, TORN, TORN_REFUND, WHOLE, till_fixture  # noqa: F401

HARMLESS = ("import json, os", "import os, json")


def outcomes(till):
    return {each["name"]: each["outcome"] for each in till.report()["mutants"]}


def test_mutants_are_caught_and_the_properties_left_over_are_named(till):
    till.suite(mutants=[("torn", TORN, WHOLE), ("generous", GENEROUS, REFUSED)])
    ran = till("mutants", "--out", "out")
    report = till.report()
    assert ran.code == 0 and outcomes(till) == {"torn": "caught", "generous": "caught"}
    assert [each["finding"]["property"] for each in report["mutants"]] == [WHOLE, REFUSED]
    assert report["unexercised"] == {"till.books": ["an item is charged once", "a refund undoes its sale"]}


def test_a_mutant_that_quick_misses_is_sought_in_the_profile_that_was_asked_for(till):
    brief = ("    faults=", '    calls={"quick": 1},\n    faults=')
    till.suite(brief, mutants=[("torn", TORN_REFUND, WHOLE), ("free", ("+= 1", "+= 0"), WHOLE)])
    assert till("mutants", "--profile", "ci", "--out", "out").code == 0
    assert [each["profile"] for each in till.report()["mutants"]] == ["ci", "quick"]


def test_a_finding_that_the_clean_target_has_too_catches_nothing(till):
    till.copy(".", GENEROUS)
    till.suite(mutants=[("harmless", HARMLESS, REFUSED), ("torn", TORN, WHOLE)])
    assert till("mutants", "--out", "out").code == 1
    assert outcomes(till) == {"harmless": "missed", "torn": "caught"}
    assert till.report()["mutants"][1]["finding"]["property"] == WHOLE


def test_a_mutant_that_only_moves_the_clean_targets_defect_is_not_caught(till):
    first = '    if item not in books["sold"]:\n        books'
    till.copy(".", TORN, (first, f"    save(folder, books)\n{first}"))
    till.suite(mutants=[("one write fewer", (f"    save(folder, books)\n{first}", first), WHOLE)])
    assert till("mutants", "--out", "out").code == 1 and outcomes(till) == {"one write fewer": "missed"}


def test_a_mutant_that_does_not_apply_or_load_is_an_error(till):
    late = """try:
            import nothing
        except ImportError as error:
            return {"ok": False, "detail": repr(error)}"""
    edits = {
        "absent": ("no such text", ""),
        "same": ("import json, os", "import json, os"),
        "syntax": ("def sell(", "def sell(("),
        "late": ('books["total"] += 1', late),
    }
    till.suite(mutants=[(name, edit, REFUSED) for name, edit in edits.items()])
    assert till("mutants", "--out", "out").code == 2
    assert outcomes(till) == dict.fromkeys(edits, "error")


def test_a_search_that_was_cut_short_is_no_miss(till):
    till.suite(mutants=[("torn", TORN, WHOLE)])
    assert till("mutants", "--budget", "0").code == 3


@pytest.mark.parametrize("words", [(), ("--only", "nothing like it")])
def test_no_mutant_is_no_pass(till, words):
    till.suite(mutants=[("torn", TORN, WHOLE)] * bool(words))
    assert till("mutants", *words).code == 2
