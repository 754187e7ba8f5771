"""The commands as a user runs them, and what they leave behind."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from toys import COMMAND, aftercrash, project

from aftercrash.sandbox.inside.guardian import descendants


def test_from_init_to_a_counterexample_and_its_fix(tmp_path):
    folder = tmp_path / "my projét"
    folder.mkdir()
    assert aftercrash("init", cwd=folder).returncode == 0
    run = aftercrash("run", "-j", "1", "--faults", "crash", cwd=folder)
    assert run.returncode == 1 and "3 steps · reproduced 3 of 3" in run.stdout
    result = json.loads((folder / "out/report.json").read_text())["results"][0]
    assert (folder / "out" / result["findings"][0]["file"]).exists() and result["faults_fired"]["crash"]

    again = shlex.split(
        next(line for line in run.stdout.splitlines() if line.startswith("aftercrash replay"))
    )
    assert aftercrash(*again[1:], cwd=folder).returncode == 1
    queue = folder / "recovery/jobqueue.py"
    queue.write_text(
        queue.read_text()
        .replace("# The bug: these are two commits. To fix it, start with ", "")
        .replace('IMMEDIATE").', 'IMMEDIATE")')
    )
    assert aftercrash(*again[1:], cwd=folder).returncode == 0
    assert aftercrash("run", "-j", "1", cwd=folder).returncode == 0
    assert "exists already" in aftercrash("init", cwd=folder).stderr


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("run nothing.such", 2, "there is no scenario"),
        ("run toy.sound --faults crush", 2, "names out of"),
        ("run toy.sound --shard 3/2", 2, "write I/N"),
        ("run toy.sound --backend sqlite", 3, "runs on file only"),
        ("run toy.sound --nonsense", 2, "--nonsense"),
        ("replay absent.json", 2, "can't read"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, words, code, message):
    done = aftercrash(*words.split(), cwd=project(tmp_path))
    assert done.returncode == code
    assert message in done.stdout + done.stderr and "Traceback" not in done.stderr


def test_a_trace_never_runs_a_file_that_it_names(tmp_path):
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    (tmp_path / "t.json").write_text('{"format": 1, "scenario": "./trap.py", "backend": "file", "steps": []}')
    assert aftercrash("replay", "t.json", cwd=tmp_path).returncode == 2
    assert not (tmp_path / "sprung").exists()


def test_a_targets_text_stays_text_and_holds_no_password(tmp_path):
    done = aftercrash("run", "toy.raises", "-j", "1", cwd=project(tmp_path))
    assert "\x1b" not in done.stdout and r"\x1b[31m<b>no</b>" in done.stdout
    assert "me:***@db" in done.stdout and "hunter2" not in done.stdout


def test_a_known_finding_is_shown_and_fails_only_when_strict(tmp_path):
    words = ("run", "toy.in-place", "--search", "exhaustive", "-j", "1")
    assert aftercrash(*words, "--out", ".", cwd=project(tmp_path)).returncode == 1
    for file in tmp_path.glob("counterexamples/*.json"):
        file.write_text(file.read_text().replace('"new"', '"open"'))
    known = aftercrash(*words, cwd=tmp_path)
    assert known.returncode == 0 and "KNOWN  toy.in-place" in known.stdout
    assert aftercrash(*words, "--strict", cwd=tmp_path).returncode == 1


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def until(condition):
    for _ in range(1200):
        if found := condition():
            return found
        time.sleep(0.05)
    raise AssertionError("it never happened")


def daemon_folder(pid):
    for each in descendants(pid):
        try:
            if Path(f"/proc/{each}/cmdline").read_bytes().startswith(b"sleep"):
                return Path(os.readlink(f"/proc/{each}/cwd")).parent
        except OSError:
            continue
    return None


def start(words, folder):
    def hear_interrupts():
        # A suite that a shell starts in the background ignores Ctrl-C, and its children would inherit that.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen(
        [*COMMAND, *words], cwd=folder, stdout=subprocess.DEVNULL, preexec_fn=hear_interrupts
    )


@pytest.mark.parametrize(
    ("number", "workers"), [(signal.SIGINT, 2), (signal.SIGTERM, 1), (signal.SIGKILL, 2)]
)
def test_nothing_outlives_the_harness(tmp_path, number, workers):
    words = ["run", "toy.daemon", "--profile", "deep", "-j", str(workers)]
    bystander = subprocess.Popen(["sleep", "600"])
    with start(words, project(tmp_path)) as harness:
        folder = until(lambda: daemon_folder(harness.pid))
        family = descendants(harness.pid)
        harness.send_signal(number)
    assert harness.returncode != 0
    until(lambda: not any(map(alive, family)) and not folder.exists())
    bystander.send_signal(signal.SIGUSR1)
    assert bystander.wait() == -signal.SIGUSR1


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 1), (signal.SIGKILL, 2)])
def test_a_failure_is_saved_before_its_unit_of_work_ends(tmp_path, number, workers):
    words = ["run", "toy.fails-then-stalls", "--search", "exhaustive", "-j", str(workers)]
    with start(words, project(tmp_path)) as harness:
        try:
            saved = until(lambda: next(tmp_path.glob("out/counterexamples/*.json"), None))
        finally:
            harness.send_signal(number)
    assert aftercrash("replay", saved, cwd=tmp_path).returncode == 1


def test_a_terminal_that_lacks_a_character_changes_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert aftercrash("run", "toy.in-place", "--fail-fast", "-j", "1", cwd=project(tmp_path)).returncode == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("[[tool.aftercrash]]", "under one heading"),
        ('[tool.aftercrash]\nscenarios = [""]', "a list of file names"),
        ('[tool.aftercrash]\nscenarios = ["a/suite.py", "b/suite.py"]', "each hold a module named jobqueue"),
        ('[tool.aftercrash]\nscenarios = ["a/*.py"]', "both declare queue.leases"),
    ],
)
def test_settings_that_could_mislead_are_refused(tmp_path, settings, message):
    for name in "ab":
        shutil.copytree(Path(__file__).parents[2] / "aftercrash/template", tmp_path / name)
    shutil.copy(tmp_path / "a/suite.py", tmp_path / "a/twin.py")
    (tmp_path / "pyproject.toml").write_text(settings)
    done = aftercrash("run", cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr


@pytest.mark.parametrize(("faults", "code"), [("crash,lost-response", 0), ("power-loss", 1)])
def test_a_command_in_another_language_is_a_target(tmp_path, faults, code):
    suite = Path(__file__).parents[2] / "examples/command/suite.py"
    done = aftercrash("run", suite, "--faults", faults, "--fail-fast", "-j", "1", cwd=tmp_path)
    assert done.returncode == code, done.stdout
