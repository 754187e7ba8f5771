"""A release is held to a rule only from `Rule.since` on."""

import pytest
from packaging.version import Version
from toys.till import GENEROUS, REFUSED, TORN, WHOLE, till_fixture  # noqa: F401

from aftercrash import Model, Rule, Subject
from aftercrash.api.older_release import OlderRelease
from aftercrash.errors import HarnessError
from aftercrash.model.loopx.ownership.model import Ownership
from aftercrash.scenarios.loopx_ownership import scenario as OWNERSHIP

DATED = ('claim="legal internal states"', 'since="2.0"')


def broken(till, version, *edits):
    target = till.copy("a", ('__version__ = "1.0"', f'__version__ = "{version}"'), *edits)
    ran = till("run", "--target", target, "--out", "out")
    [result] = till.report()["results"]
    assert result["target"]["version"] == (version or "0") and ran.code == int(bool(result["findings"]))
    return {each["property"] for each in result["findings"]}


@pytest.mark.parametrize(("version", "found"), [("1.9", set()), ("2.0", {REFUSED}), ("", {REFUSED})])
def test_only_an_older_release_may_break_a_dated_rule(till, version, found):
    till.suite(DATED)
    assert broken(till, version, GENEROUS) == found


def test_an_older_release_is_held_to_the_other_rules_and_the_report_says_what_was_not_judged(till):
    till.suite(DATED, ("    Books(),", "    lambda subject: Books(),"))
    assert broken(till, "1.9", GENEROUS, TORN) == {WHOLE}
    assert REFUSED in till.report()["results"][0]["leaves_out"][0]


def test_a_model_that_knows_its_release_is_used_as_it_is():
    assert OWNERSHIP.model_for(Subject(Version("1.1.0"), "file")) == Ownership((1, 1, 0))


@pytest.mark.parametrize(
    ("release", "holds"),
    [((2, 0), True), (Version("2.0.0rc1"), True), (Version("10.0"), True), ((1, 10, 3), False)],
)
def test_releases_are_compared_as_versions(release, holds):
    assert Rule("a rule", since="2.0.0").holds_for(release) == holds


def test_a_date_that_is_no_release_is_refused():
    with pytest.raises(HarnessError, match="'next' is not a release"):
        Rule("a rule", since="next").holds_for((1,))


def test_the_model_of_an_older_release_passes_on_every_member():
    older = OlderRelease(Ownership(), ())
    members = {name for name in vars(Model) if not name.startswith("_")}
    assert members - {*vars(OlderRelease), *vars(older)} == set()


def test_a_lambda_in_a_model_does_not_make_it_differ_by_release(till):
    own_lambda = (
        '    def __init__(self):\n        self.always = {"ok": lambda state: True}\n\n    def initial'
    )
    till.suite(DATED, ("    Books(),", "    lambda subject: Books(),"), ("    def initial", own_lambda))
    assert broken(till, "1.9", GENEROUS) == set()
