"""What the profiles of the bundled scenarios plan."""

from dataclasses import replace

import pytest
from toys import job

from aftercrash.api.scenario import EFFORT
from aftercrash.project import catalog
from aftercrash.search.plan import plan


@pytest.mark.parametrize("source", catalog.bundled(), ids=lambda source: source.name)
def test_every_profile_walks_the_machine(source):
    assert all(effort.traces for effort in (EFFORT | dict(catalog.load(source).effort)).values())


def test_a_walk_does_not_begin_from_a_set_up_that_is_kept_for_a_larger_profile():
    def starts(profile):
        work = replace(job("sound", profile=profile), source=catalog.Source("loopx.delegation"))
        return {work.scenario.starts[number].name for unit in plan(work).units for number in unit.starts}

    assert "66 operations" in starts("deep") - starts("quick")
