"""The Hypothesis machine on a live target: in the search, and in a user's own tests."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from toys import DESK, aftercrash, project, search
from toys.desk import DeskModel

from aftercrash import Start
from aftercrash.errors import HarnessError
from aftercrash.oracle.space import vet

HEAD = f"""
import sys
from hypothesis import Phase, settings, strategies as st
from hypothesis.stateful import invariant, rule, run_state_machine_as_test
from aftercrash import Action

sys.path.append({str(DESK.parent)!r})
import desk

def machine(flaw):
    return vars(desk)[flaw].machine("file")
"""


def run_pytest(folder, text, *more):
    (folder / "test_mine.py").write_text(HEAD + text)
    words = [sys.executable, "-m", "pytest", "-q", "--hypothesis-seed=1", *more]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=300, check=False)


@pytest.mark.parametrize(
    ("flaw", "steps", "rule"),
    [
        ("keeps-red", ["lend", "give_back"], "a pen is taken back in time"),
        ("cuts-pages", ["write"], "a note is kept whole"),
    ],
    ids=["on the branch that the target chooses", "with a drawn value"],
)
class TestAFlawThatOnlyALiveWalkReaches:
    def test_is_found_by_the_random_search(self, flaw, steps, rule):
        [found] = search(f"desk.{flaw}", "crash", kinds=("random",)).findings
        assert (found.property, [each.do for each in found.counterexample.steps]) == (rule, steps)

    def test_is_found_reduced_and_saved_by_a_test_case(self, flaw, steps, rule, tmp_path):
        ran = run_pytest(tmp_path, f"TestDesk = machine({flaw!r}).TestCase")
        assert ran.returncode == 1 and rule in ran.stdout and "reproduced 3 of 3" in ran.stdout, ran.stdout
        [file] = tmp_path.glob("out/counterexamples/*.json")
        assert [each["do"] for each in json.loads(file.read_text())["steps"]] == steps
        command = next(line for line in ran.stdout.splitlines() if "aftercrash replay" in line)
        assert aftercrash(*command.split()[2:], cwd=tmp_path).returncode == 1


def test_a_fault_meets_a_drawn_value():
    [found] = search("desk.tears-pages", "crash", kinds=("random",)).findings
    assert [(each.do, each.fault.kind) for each in found.counterexample.steps] == [("write", "crash")]


@pytest.mark.parametrize(
    "strategies", [{"wirte": {"note": None}}, {"write": {"noet": None}}, {"write": None}]
)
def test_a_mistyped_strategy_is_refused(strategies):
    model = DeskModel()
    model.strategies = strategies
    with pytest.raises(HarnessError, match=r"Model\.strategies"):
        vet(model, [Start()])


def test_a_sound_target_passes_with_a_users_settings_rules_and_invariants(tmp_path):
    text = """
seen = []

@settings(max_examples=30, stateful_step_count=10)
class Mine(machine("sound")):
    @rule(note=st.sampled_from(["mine", "ours"]))
    def write_my_own(self, note):
        seen.append(self.step(Action("write", "a", note=note)).request["note"])

    @rule()
    def wait(self):
        self.step(Action("clock", seconds=40))
        assert not self.state.left

    @invariant()
    def the_model_and_the_store_agree(self):
        assert self.view["note"] in [state.note for state in self.states]

TestMine = Mine.TestCase

def test_the_rule_ran():
    assert TestMine.settings.max_examples == 30 and seen
"""
    ran = run_pytest(tmp_path, text)
    assert ran.returncode == 0 and "2 passed" in ran.stdout, ran.stdout
    assert not (tmp_path / "out").exists()


def test_a_users_invariant_that_fails_shows_the_targets_steps(tmp_path):
    text = """
@settings(stateful_step_count=3)
class Mine(machine("sound")):
    @invariant()
    def no_pen_is_red(self):
        assert self.view["pen"] != "red"

TestMine = Mine.TestCase
"""
    ran = run_pytest(tmp_path, text)
    assert ran.returncode == 1 and "The target's steps:" in ran.stdout and "lend" in ran.stdout, ran.stdout
    assert "Flaky" not in ran.stdout


def test_it_also_runs_through_hypothesis_own_function(tmp_path):
    text = """
def test_plain():
    phases = [Phase.generate, Phase.shrink]
    short = settings(stateful_step_count=3, deadline=None, phases=phases)
    run_state_machine_as_test(machine("keeps-red"), settings=short)
"""
    ran = run_pytest(tmp_path, text)
    assert "AssertionError: VIOLATION" in ran.stdout and "Flaky" not in ran.stdout, ran.stdout


def test_a_known_failure_does_not_fail_a_test_case(tmp_path):
    text = "TestDesk = machine('cuts-pages').TestCase\nTestDesk.settings = settings(max_examples=5)"
    assert run_pytest(tmp_path, text).returncode == 1
    [file] = tmp_path.glob("out/counterexamples/*.json")
    (tmp_path / "counterexamples").mkdir()
    (tmp_path / "counterexamples/cut.json").write_text(file.read_text().replace('"new"', '"open"'))
    assert run_pytest(tmp_path, text).returncode == 0


def test_a_test_case_that_meets_only_a_known_failure_is_skipped_and_names_it(tmp_path):
    text = """
@settings(max_examples=3)
class Mine(machine("cuts-pages")):
    @invariant()
    def write_a_page(self):
        self.step(Action("write", "a", note="x" * 5000))

TestMine = Mine.TestCase
"""
    run_pytest(tmp_path, text)
    record = next(tmp_path.glob("out/counterexamples/*.json")).read_text().replace('"new"', '"open"')
    (tmp_path / "counterexamples").mkdir()
    (tmp_path / "counterexamples/cut.json").write_text(record)
    ran = run_pytest(tmp_path, text, "-rs")
    assert ran.returncode == 0 and "every example met a known finding: cut" in ran.stdout, ran.stdout


def test_a_users_profile_applies(tmp_path):
    text = """
settings.register_profile("mine", max_examples=3, stateful_step_count=2)
settings.load_profile("mine")

def test_settings():
    chosen = machine("sound").TestCase.settings
    assert (chosen.max_examples, chosen.stateful_step_count) == (3, 2)
"""
    assert run_pytest(tmp_path, text).returncode == 0


def test_a_scenario_that_replay_cannot_find_is_said_to_be_so(tmp_path):
    text = "import dataclasses\nTestDesk = dataclasses.replace(vars(desk)['cuts-pages']).machine().TestCase"
    assert "That command needs --scenario FILE" in run_pytest(tmp_path, text).stdout


def test_a_flaky_target_does_not_make_the_draws_flaky(tmp_path):
    ran = run_pytest(tmp_path, "TestDesk = machine('jitters').TestCase")
    assert ran.returncode == 1 and "a note is kept whole" in ran.stdout and "Flaky" not in ran.stdout


def test_a_seed_decides_the_walks_whatever_else_is_loaded(tmp_path):
    def walks(seed, constants):
        (tmp_path / "constants.py").write_text(f"NUMBERS = {list(range(100, 100 + constants))}")
        script = "import constants; from aftercrash.cli import main; main()"
        words = f"run desk.sound --search random --faults crash -j 1 --seed {seed} --out out".split()
        subprocess.run([sys.executable, "-c", script, *words], cwd=project(tmp_path), check=True)
        [result] = json.loads(Path(tmp_path, "out/report.json").read_text())["results"]
        return result["steps"], result["points"], result["properties"]

    assert walks(5, 0) == walks(5, 3000) != walks(6, 0)


DRAWS = """
from pathlib import Path
from types import SimpleNamespace

from hypothesis import Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from aftercrash.search import machine, walks

class Printer(machine.Machine):
    def move(self, how):
        how(SimpleNamespace(act=print, engine_step=print))

walks.load_swarm_constants(Path.cwd())
printer = machine.with_rules(Printer, SimpleNamespace(strategies={}), ("a", "b"), ("crash",))
brief = settings(database=None, deadline=None, max_examples=2, phases=[Phase.generate], stateful_step_count=6)
for number in range(120):
    run_state_machine_as_test(seed(number)(printer), settings=brief)
"""


def test_a_walk_draws_the_same_whichever_constants_are_loaded(tmp_path):
    """A constant changes about one walk in fifty, so this takes many more than a search has."""
    (tmp_path / "constants.py").write_text(f"NUMBERS = {list(range(200, 255))}")
    scripts = (DRAWS, f"import constants{DRAWS}")
    assert len({subprocess.check_output([sys.executable, "-c", each], cwd=tmp_path) for each in scripts}) == 1


def test_the_manuals_examples_find_the_starters_bug(tmp_path):
    page = (Path(__file__).parents[2] / "docs/hypothesis.md").read_text()
    assert aftercrash("init", cwd=tmp_path).returncode == 0
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]):
        (tmp_path / f"recovery/test_example_{number}.py").write_text(example)
    ran = run_pytest(tmp_path, "", "-k", "TestQueue", "recovery")
    assert "an interrupted step is whole or absent" in ran.stdout and "Error" not in ran.stdout.replace(
        "AssertionError", ""
    ), ran.stdout
