"""Each bundled scenario searches its real target a little, and each model is checked alone."""

import json
from pathlib import Path

import pytest
from toys import aftercrash

from aftercrash.project import catalog

HERE = Path(__file__).parent
NAMES = [source.name for source in catalog.bundled()]
CHECKED = ["loopx.settlement", "loopx.turn", "loopx.fence", "loopx.journal"]
CHECKED += [name for name in NAMES if name.startswith("reference.")]
"""tests/model/ checks the models of the others."""


@pytest.mark.parametrize("name", NAMES)
def test_a_short_search_finds_nothing_new(name, tmp_path):
    suite, records = HERE / "short_suite.py", HERE.parents[1] / "counterexamples"
    settings = f'[tool.aftercrash]\nscenarios = ["{suite}"]\ncounterexamples = "{records}"\n'
    (tmp_path / "pyproject.toml").write_text(settings)
    ended = aftercrash("run", name, "-j", "1", "--out", "out", cwd=tmp_path)
    printed = ended.stdout + ended.stderr
    [result] = json.loads((tmp_path / "out/report.json").read_text())["results"]
    assert result["errors"] == [], printed
    assert [each["property"] for each in result["findings"] if not each["known"]] == [], printed
    # So short a search may be inconclusive, but it must have crashed the target and seen it recover.
    assert result["steps"] > 0 and result["crash_states"] > 0, printed


@pytest.mark.parametrize("name", CHECKED)
def test_a_model_keeps_its_own_promises(name, tmp_path):
    ended = aftercrash("check", name, cwd=tmp_path)
    assert (ended.returncode, ended.stdout.split()[:2]) == (0, ["PASS", name]), ended.stdout + ended.stderr
