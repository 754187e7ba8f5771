import subprocess
from pathlib import Path

import pytest
from toys.till import GENEROUS, REFUSED, TORN, WHOLE, signature, step, till_fixture  # noqa: F401

from aftercrash.compare.behaviour import normalised

SALE_REPLY = 'save(folder, books)\n    return {"ok": True}\n\n\n'


def replying(fields):
    return SALE_REPLY, SALE_REPLY.replace("True}", f"True, {fields}}}")


def changes(report):
    (result,) = report["results"]
    findings = [*result["findings"], *result["comparison"]["base"]["findings"]]
    return {(each["property"], each["change"]) for each in findings}


def test_a_target_against_itself_has_no_differences_even_with_findings_and_noise(till):
    noisy = replying('"nonce": int.from_bytes(os.urandom(4)), "id": os.urandom(8).hex(), "detail": __file__')
    ran = till("compare", "--base", till.copy("a", TORN, noisy), "--head", "./a", "--out", "out")
    assert ran.code == 0 and "no differences, 1 unchanged" in ran.text
    assert changes(till.report()) == {(WHOLE, "unchanged")}
    assert till.report()["results"][0]["comparison"]["steps_compared"] > 5


def test_findings_are_introduced_or_fixed_and_the_saved_trace_tells_the_sides_apart(till):
    ran = till("compare", "--base", till.copy("a", GENEROUS), "--head", till.copy("b", TORN), "-j", "2")
    assert ran.code == 1 and "INTRODUCED" in ran.text
    assert changes(till.report()) == {(WHOLE, "introduced"), (REFUSED, "fixed")}
    file = f"out/{till.report()['results'][0]['findings'][0]['file']}"
    assert [till("replay", file, "--target", side).code for side in ("./a", "./b")] == [0, 1]


def test_a_known_finding_is_introduced_when_base_lacks_it_unless_it_is_accepted(till):
    till.trace("counterexamples/generous.json", step("refund"), status="open", failure=signature())
    words = ("compare", "--base", till.copy("a"), "--head", till.copy("b", GENEROUS), "--out", "out")
    assert till(*words).code == 1
    (finding,) = till.report()["results"][0]["findings"]
    assert finding["known"] and finding["change"] == "introduced"
    Path("accepted-changes.toml").write_text(
        f'[[change]]\nid = "{finding["id"]}"\nreason = "Goodwill."\n'
        '[[change]]\nid = "till.books/gone"\nreason = "Old."\n'
        '[[change]]\nid = "reference.state/other"\nreason = "Not compared here."\n'
    )
    ran = till(*words)
    assert ran.code == 0 and "Goodwill." in ran.text
    assert till.report()["stale"] == ["till.books/gone"]


def test_a_new_cause_does_not_hide_behind_an_old_finding_with_the_same_failure(till):
    base = till.copy("a", ('return {"ok": False}', 'return {"ok": not books["sold"]}'))
    head = till.copy("b", GENEROUS)
    assert till("compare", "--base", base, "--head", head, "--out", "out").code == 1
    assert changes(till.report()) >= {(REFUSED, "unchanged"), (REFUSED, "introduced")}


def test_a_crash_that_tears_more_steps_than_before_is_introduced(till):
    first_only = (TORN[0], '        if len(books["sold"]) == 1:\n    ' + TORN[1])
    assert till("compare", "--base", till.copy("a", first_only), "--head", till.copy("b", TORN)).code == 1
    assert changes(till.report()) == {(WHOLE, "unchanged"), (WHOLE, "introduced")}


def test_each_side_imports_the_modules_beside_its_own_package(till):
    priced = [("import json, os", "import json, os, prices"), ('"] += 1', '"] += prices.ONE')]
    for folder, price in (("a", 1), (".", 2)):
        till.copy(folder, *priced)
        Path(folder, "prices.py").write_text(f"ONE = {price}")
    assert till("compare", "--base", "./a", "--head", ".", "--faults", "none").code == 1


def test_a_driver_that_imports_another_copy_of_the_target_is_refused(till):
    detour = (
        "    @staticmethod\n    def preload(ctx):\n        sys.path.insert(0, %r)\n        import till\n\n"
    )
    till.suite(
        ("import json\n", "import json, sys\n"),
        ("    @staticmethod\n", detour % str(till.root) + "    @staticmethod\n"),
    )
    ran = till("run", "--target", till.copy("a", GENEROUS))
    assert ran.code == 2 and "which is not the target" in ran.text


def test_one_changed_code_does_not_stand_for_another(till):
    base = till.copy("a", ('{"ok": False}', '{"ok": False, "error": "absent"}'))
    head = till.copy("b", ('{"ok": False}', '{"ok": False, "error": "oops" if books["sold"] else "unsold"}'))
    till("compare", "--base", base, "--head", head, "--faults", "none", "--out", "out")
    listed = till.report()["results"][0]["comparison"]["changes"]
    assert sorted({each["id"]: each["head"] for each in listed}.values()) == ["oops", "unsold"]


def test_a_defect_that_only_moved_to_another_point_is_unchanged(till):
    extra = (
        '    books = load(folder)\n    if item not in books["sold"]:\n        books',
        '    books = load(folder)\n    save(folder, books)\n    if item not in books["sold"]:\n        books',
    )
    ran = till(
        "compare", "--base", till.copy("a", TORN), "--head", till.copy("b", TORN, extra), "--out", "out"
    )
    assert ran.code == 0 and changes(till.report()) == {(WHOLE, "unchanged")}


def test_behaviour_that_changed_within_the_contract_is_listed(till):
    head = till.copy("b", replying('"count": books["total"]'))
    ran = till("compare", "--base", till.copy("a"), "--head", head, "--faults", "none", "--out", "out")
    (change,) = till.report()["results"][0]["comparison"]["changes"]
    assert ran.code == 0
    assert (change["id"], change["base"], change["head"]) == ("till.books/sell-reply.count", "(absent)", "1")


def test_both_sides_are_judged_by_the_newer_rules(till):
    till.suite(
        ("    Books(),", "    lambda subject: (Books if subject.release.major > 1 else Lax)(),"),
        (
            "class Driver:",
            "class Lax(Books):\n    def step(self, state, request):\n"
            "        return [each._replace(reply={}) for each in super().step(state, request)]\n\n\nclass Driver:",
        ),
    )
    old, new = till.copy("a", GENEROUS), till.copy("b", ('"1.0"', '"2.0"'))
    assert till("run", "--target", old, "--faults", "none").code == 0
    assert till("compare", "--base", new, "--head", old, "--faults", "none").code == 1


@pytest.mark.parametrize("cause", ["base does not load", "base is unsupported", "base fails earlier"])
def test_what_base_cannot_be_judged_on_is_undetermined(till, cause):
    edit = {
        "base does not load": ("import json, os", "import json, os, nothing"),
        "base is unsupported": ('"1.0"', '"0.1"'),
        "base fails earlier": (SALE_REPLY, SALE_REPLY.replace("True", "False")),
    }[cause]
    till.suite(
        ("    faults=", '    unsupported=lambda it: None if it.release.major else "too old",\n    faults=')
    )
    head = till.copy("b", ('books["total"] -= 1', "pass"))
    ran = till("compare", "--base", till.copy("a", edit), "--head", head, "--faults", "none")
    assert ran.code == 3
    assert {each["change"] for each in till.report()["results"][0]["findings"]} == {"undetermined"}


def test_a_branch_against_the_work_tree_leaves_the_checkout_alone(till):
    def git(*words):
        who = ("-c", "user.name=t", "-c", "user.email=t@example.com")
        return subprocess.run(["git", *who, *words], check=True, capture_output=True, text=True).stdout

    Path(".gitignore").write_text("out\n__pycache__\n.hypothesis\n")
    git("init", "-b", "main"), git("add", "."), git("commit", "-m", "Start")
    till.copy(".", GENEROUS)
    before = git("status", "--porcelain"), git("diff"), git("worktree", "list")
    assert till("compare", "--base", "main", "--head", ".", "--faults", "none").code == 1
    assert (git("status", "--porcelain"), git("diff"), git("worktree", "list")) == before


@pytest.mark.parametrize(
    "text", ['[[change]]\nid = "x"', '[[change]]\nid = "x"\nreason = " "', "change = 1", "["]
)
def test_an_accepted_change_needs_a_reason(till, text):
    Path("accepted-changes.toml").write_text(text)
    ran = till("compare", "--base", ".", "--head", ".")
    assert ran.code == 2 and "accepted-changes.toml" in ran.text and "Traceback" not in ran.text


def test_ids_and_times_are_normalised_and_numbers_are_not():
    value = {"lease_0123456789abcdef": ["at 2027-01-02T03:04:05.678Z", "1234567890123", 7]}
    assert normalised(value) == {"lease_<id>": ["at <time>", "1234567890123", 7]}
