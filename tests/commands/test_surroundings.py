"""The commands behind a closed pipe, on systems that are not Linux, and in other people's settings."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from toys import COMMAND, TOKENS, job
from toys.till import TORN, step, till_fixture  # noqa: F401

from aftercrash.run.workers import Task, Worker

OPT_IN = "from aftercrash.plugin import test_counterexample, test_scenario\n\ndef test_mine(): pass\n"
SYSTEMS = ("win32", "darwin")


def unread(*words):
    """The exit code of a command whose stdout and stderr have no reader."""
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        return subprocess.run([*COMMAND, *words], stdout=pipe, stderr=pipe, timeout=200).returncode


def on(system, *words):
    command = [sys.executable, "-P", TOKENS.with_name("other_system.py"), system, *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("words", "code"),
    [("list", 0), ("--help", 0), ("check", 0), ("guard .", 0), ("run nothing", 2), ("no", 2)],
)
def test_a_closed_pipe_leaves_the_exit_code_alone(till, words, code):
    assert unread(*words.split()) == code


@pytest.mark.parametrize(("edits", "code", "workers"), [([], 0, "1"), ([TORN], 1, "2")])
def test_a_run_behind_a_closed_pipe_writes_its_files(till, edits, code, workers):
    till.copy(".", *edits)
    assert unread("run", "-j", workers, "--out", "out") == code
    assert len(till.report()["results"]) == 1
    assert bool(list(Path("out").glob("counterexamples/*.json"))) == bool(code)


def test_a_relative_search_path_means_the_same_to_the_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", "lib")
    monkeypatch.setenv("PATH", f"bin:{os.environ['PATH']}")
    with Worker() as worker:
        pid = worker.do(Task(job("sound"), lambda bench: bench.sandbox.host.guarded.processes()[0]))
        variables = Path(f"/proc/{pid}/environ").read_text()
    assert f"LD_LIBRARY_PATH={tmp_path}/lib" in variables and f":{tmp_path}/bin:" in variables


def test_the_example_workflow_needs_nothing_that_a_fork_lacks():
    workflow = (TOKENS.parents[2] / "examples/github-workflow.yml").read_text()
    assert "${{ vars." not in workflow and "${{ secrets." not in workflow


def test_the_sandbox_can_be_imported_on_windows():
    assert on("win32", "imports", "aftercrash.sandbox") == (0, "")


@pytest.mark.parametrize("system", SYSTEMS)
def test_what_needs_no_sandbox_works_anywhere(till, system):
    till("run", "--out", "shard")
    Path("test_recovery.py").write_text(OPT_IN)
    Path("new").mkdir()
    for words in ("--help", "list", "check", "guard .", "init new", "merge shard"):
        code, text = on(system, "aftercrash", *words.split())
        assert code == 0, text
    code, text = on(system, "pytest", "test_recovery.py", "-m", "not aftercrash")
    assert code == 0 and "1 passed, 1 deselected" in text


@pytest.mark.parametrize("system", SYSTEMS)
def test_the_rest_names_a_container(till, system):
    Path("test_recovery.py").write_text(OPT_IN)
    file = till.trace("counterexamples/sale.json", step("sell"), status="fixed")
    both = ("compare --base a --head b", f"bisect {file} --good a --bad b")
    for words in ("run", "mutants", f"replay {file}", f"shrink {file}", *both):
        code, text = on(system, "aftercrash", *words.split())
        assert code == 3 and "docker run" in text and text.count("\n") == 1, text
    code, text = on(system, "aftercrash", "doctor")
    assert code == 3 and "docker run" in text
    code, text = on(system, "pytest")
    assert code == 1 and "2 failed, 1 passed" in text and "docker run" in text
