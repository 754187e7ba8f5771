import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from toys.till import GENEROUS, TORN, WHOLE, signature, step, till_fixture  # noqa: F401

OPT_IN = "from aftercrash.plugin import test_counterexample, test_scenario\n"
PLUGINS = ("-p", "aftercrash.plugin", "-p", "xdist.plugin")
SERVER = """
import socket, sys
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("main_thread_only")
socketserver.startserver(socket.socket(fileno=int(sys.argv[1])))
"""
DIE_ONCE = """
import os, signal

def pytest_runtest_call(item):
    if os.path.exists("doomed"):
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(autouse=True)
def only_our_plugins(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for name in ("PYTEST_ADDOPTS", "PYTEST_XDIST_WORKER", "PYTEST_CURRENT_TEST"):
        monkeypatch.delenv(name, raising=False)


def run_pytest(*words):
    command = [sys.executable, "-P", "-m", "pytest", *PLUGINS, "-v", "--aftercrash-jobs", "1", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    return done.returncode, done.stdout + done.stderr


def outcomes(text):
    lines = [
        line.partition("::")[2].split()
        for line in text.splitlines()
        if line.startswith(("test_", "aftercrash::"))
    ]
    return {words[0]: words[1] for words in lines if len(words) > 1}


def test_a_suite_that_does_not_use_it_imports_no_engine(till):
    heavy = ("pydantic", "hypothesis", "rich", "typer", "aftercrash.run", "aftercrash.project")
    Path("test_light.py").write_text(f"import sys\ndef test(): assert not set({heavy}) & set(sys.modules)\n")
    assert run_pytest()[0] == 0


def test_counterexamples_are_judged_by_their_status_and_known_is_shown(till):
    Path("test_recovery.py").write_text(OPT_IN)
    till.copy(".", GENEROUS)
    fails, passes = step("refund"), step("sell")
    nothing = {"do": "retry"}
    for name, (one, status, failure) in {
        "open": (fails, "open", signature()),
        "fixed": (passes, "fixed", signature()),
        "healed": (passes, "open", signature(action="sell")),
        "regressed": (fails, "fixed", signature()),
        "different": (fails, "open", signature(wrong=["other"])),
        "unjudged": (nothing, "fixed", signature()),
    }.items():
        till.trace(f"counterexamples/{name}.json", one, status=status, failure=failure, summary="Free money.")
    code, text = run_pytest()
    assert code == 1 and "recorded as open: Free money." in text
    assert outcomes(text) == {
        "test_scenario[till.books-file]": "FAILED",
        "test_counterexample[open]": "KNOWN",
        "test_counterexample[fixed]": "PASSED",
        **{
            f"test_counterexample[{each}]": "FAILED"
            for each in ("healed", "regressed", "different", "unjudged")
        },
    }


def test_a_file_that_is_no_trace_is_a_failing_test(till):
    Path("test_recovery.py").write_text(OPT_IN)
    Path(till.trace("counterexamples/broken.json")).write_text("{")
    code, text = run_pytest("-k", "test_counterexample")
    assert code == 1 and "broken.json is not valid JSON" in text


def test_an_option_alone_runs_a_scenario_and_saves_what_it_finds(till):
    code, text = run_pytest("--aftercrash", "till.books", "--aftercrash-target", till.copy("a", TORN))
    assert code == 1 and WHOLE in text and outcomes(text) == {"test_scenario[till.books-file]": "FAILED"}
    command = next(line for line in text.splitlines() if line.startswith("aftercrash replay"))
    assert till(*command.split()[1:]).code == 1


def test_an_inconclusive_search_is_no_pass_even_when_each_shard_passes(till):
    till.suite(("    sometimes = {", '    sometimes = {"pigs fly": lambda step: False, '))
    code, text = run_pytest("--aftercrash", "suite.py", "--aftercrash-shards", "2")
    assert code == 1 and set(outcomes(text).values()) == {"PASSED"} and "never seen: pigs fly" in text


def test_an_unknown_scenario_is_one_clear_error(till):
    code, text = run_pytest("--aftercrash", "nothing")
    assert code == 2 and "there is no scenario 'nothing'" in text and "Traceback" not in text


def test_xdist_workers_share_the_units_of_one_run(till):
    code, text = run_pytest(
        "--aftercrash", "till", "-n", "2", "--aftercrash-shards", "4", "--aftercrash-out", "out"
    )
    assert code == 0 and "[gw0]" in text and "[gw1]" in text
    till("run", "--out", "whole")
    (merged,), (whole,) = till.report()["results"], till.report("whole")["results"]
    assert merged | {"search_seconds": 0} == whole | {"search_seconds": 0}


HOOKS = """
import pytest

def pytest_collection_modifyitems(items):
    for item in items:
        assert "db" not in item.fixturenames and item.cls is None and item.module.__name__
        assert item.function.__name__ == item.obj.__name__ == item.originalname and item.callspec.id

def pytest_runtest_call(item):
    assert item.funcargs["elsewhere"] == "moved"

@pytest.fixture(autouse=True)
def elsewhere(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return "moved"
"""
SCENARIO = "test_scenario[till.books-file]"


@pytest.fixture(params=["test_recovery.py", "aftercrash"])
def asking(request, till):
    """Each way to ask for the tests: the start of their ids, and the options."""
    if request.param == "aftercrash":
        return request.param, ["--aftercrash=till"]
    Path(request.param).write_text(OPT_IN)
    return request.param, []


def test_usual_hooks_and_fixtures_apply(till, asking):
    Path("conftest.py").write_text(HOOKS)
    target = f"--aftercrash-target={till.copy('a')}"
    code, text = run_pytest(*asking[1], target, "-o", "python_functions=check_*")
    assert code == 0 and outcomes(text) == {SCENARIO: "PASSED"}, text


@pytest.mark.parametrize("more", [[], ["-n2"]])
def test_last_failed_runs_the_failing_scenario(till, asking, more):
    till.copy(".", TORN)
    Path("test_mine.py").write_text("def test_mine(): assert 0\ndef test_other(): pass\n")
    assert "2 failed, 1 passed" in run_pytest(*asking[1], *more)[1]
    Path("test_mine.py").write_text("def test_mine(): pass\ndef test_other(): pass\n")
    code, text = run_pytest(*asking[1], *more, "--lf")
    assert code == 1 and "1 failed, 1 passed" in text and f"FAILED {asking[0]}::{SCENARIO}" in text
    assert WHOLE in text


def test_last_failed_runs_every_shard_of_a_search_that_failed_as_a_whole(till, asking):
    till.suite(("    sometimes = {", '    sometimes = {"pigs fly": lambda step: False, '))
    Path("test_mine.py").write_text("def test_mine(): assert 0\n")
    run_pytest(*asking[1], "--aftercrash-shards=2")
    Path("test_mine.py").write_text("def test_mine(): pass\n")
    code, text = run_pytest(*asking[1], "--aftercrash-shards=2", "--lf")
    assert code == 1 and "3 passed" in text and "never seen: pigs fly" in text


def test_an_id_selects_one_test(till, asking):
    for name in ("one", "two"):
        till.trace(f"counterexamples/{name}.json", step("sell"), status="fixed")
    code, text = run_pytest(*asking[1], f"{asking[0]}::test_counterexample[two]")
    assert code == 0 and outcomes(text) == {"test_counterexample[two]": "PASSED"}
    assert run_pytest(*asking[1], f"{asking[0]}::test_counterexample[three]")[0] in (2, 4)


def remote(stack, project, folder, doomed):
    """A worker on loopback with a folder and a cache of its own, as a `--tx` option."""
    shutil.copytree(project, folder)
    if doomed:
        (folder / "doomed").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = subprocess.Popen(
            [sys.executable, "-c", SERVER, str(listener.fileno())],
            pass_fds=[listener.fileno()],
            cwd=folder,
            env=os.environ | {"AFTERCRASH_CACHE": f"{folder}-cache"},
            stdout=subprocess.DEVNULL,
        )
        stack.callback(server.wait)
        stack.callback(server.kill)
        return f"--tx=socket=127.0.0.1:{listener.getsockname()[1]}//chdir={folder}"


def test_remote_workers_share_no_folder_and_a_death_loses_no_unit(till, tmp_path_factory):
    Path("conftest.py").write_text(DIE_ONCE)
    till.copy(".", TORN)
    away = tmp_path_factory.mktemp("away")
    with ExitStack() as stack:
        workers = [remote(stack, till.root, away / "a", True), remote(stack, till.root, away / "b", False)]
        code, text = run_pytest("--aftercrash=till", "--aftercrash-shards=4", "-d", *workers)
    assert code == 1 and "INTERNALERROR" not in text and "RERUN" in text and not list(away.glob("*/out")), (
        text
    )
    (result,) = till.report()["results"]
    assert result["shortfalls"] == []
    assert till("replay", f"out/{result['findings'][0]['file']}").code == 1


@pytest.mark.parametrize("trouble", ["a broken record", "an interruption"])
def test_a_report_is_no_pass_when_one_test_went_wrong(till, trouble):
    Path("test_recovery.py").write_text(OPT_IN)
    if trouble == "a broken record":
        till.trace("counterexamples/other.json", step("sell"), scenario="no.such")
    else:
        Path("test_zebra.py").write_text("def test_last():\n    raise KeyboardInterrupt\n")
    code, _ = run_pytest("--aftercrash-out=out")
    assert code and (till.report()["results"][0]["verdict"], till.report()["verdict"]) == (
        "pass",
        "inconclusive",
    )
