"""What the profiles of the bundled scenarios plan."""

from dataclasses import replace

import pytest
from toys import job

from aftercrash.model.loopx.settlement.state import BAD_READBACKS
from aftercrash.project import catalog
from aftercrash.search.plan import plan
from aftercrash.search.schedule import schedule


def units(name, profile="quick"):
    work = replace(job("sound", profile=profile), source=catalog.Source(name))
    return schedule(work, plan(work)._replace(witnessed={}), []).units


@pytest.mark.parametrize("source", catalog.bundled(), ids=lambda source: source.name)
def test_even_the_quick_profile_walks_the_machine(source):
    assert any(unit.walks for unit in units(source.name))


def test_each_value_that_matters_is_surveyed_where_it_matters():
    work = replace(job("sound"), source=catalog.Source("loopx.settlement"), judged_as="2.1.1")
    cases = [trial.case for unit in plan(work).units for trial in unit.trials if trial.tier == "rules"]
    assert {case.action.get("readback") for case in cases if case.length > 1} >= set(BAD_READBACKS)


def test_a_walk_does_not_begin_from_a_set_up_that_only_a_larger_profile_can_afford():
    def starts(profile):
        every = catalog.load(catalog.Source("loopx.delegation")).starts
        return {every[number].name for unit in units("loopx.delegation", profile) for number in unit.starts}

    assert "66 operations" in starts("deep") - starts("quick")
