"""What the profiles of the bundled scenarios plan."""

from dataclasses import replace

import pytest
from toys import job

from aftercrash.project import catalog
from aftercrash.search.plan import plan
from aftercrash.search.schedule import schedule


def units(name, profile="quick"):
    work = replace(job("sound", profile=profile), source=catalog.Source(name))
    return schedule(work, plan(work)._replace(witnessed={}), []).units


@pytest.mark.parametrize("source", catalog.bundled(), ids=lambda source: source.name)
def test_even_the_quick_profile_walks_the_machine(source):
    assert any(unit.walks for unit in units(source.name))


def test_a_walk_does_not_begin_from_a_set_up_that_only_a_larger_profile_can_afford():
    def starts(profile):
        every = catalog.load(catalog.Source("loopx.delegation")).starts
        return {every[number].name for unit in units("loopx.delegation", profile) for number in unit.starts}

    assert "66 operations" in starts("deep") - starts("quick")
