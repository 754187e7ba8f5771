"""Files in a target's HOME and TMPDIR survive a crash, and never reach another trace."""

from pathlib import Path

import pytest
import toys
from toys import job, search

from aftercrash import Action
from aftercrash.run.workers import Task, Worker

KEEPS = ("anything", "connections", "nothing")
ADD = Action("add", "a", token="t1")


@pytest.fixture(autouse=True)
def lodger(monkeypatch):
    monkeypatch.setattr(toys, "TOKENS", toys.TOKENS.with_name("lodger.py"))


@pytest.fixture
def sandbox_of():
    with Worker() as worker:
        yield lambda name: worker.do(Task(job(name), lambda bench: bench.sandbox))


def finish(sandbox):
    call = sandbox.call(ADD)
    sandbox.wait(lambda: call.answer is None)
    return call.answer.get("raised") or call.answer["reply"]


@pytest.mark.parametrize("keeps", KEEPS)
@pytest.mark.parametrize("habit", ["lock", "home-lock", "fixture-lock", "daemon-lock"])
def test_a_stale_lock_is_a_finding_that_repeats(habit, keeps):
    result = search(f"{habit}-{keeps}", fail_fast=True)
    assert result.verdict == "violation"
    assert all("FileExistsError" in found.model_dump_json() for found in result.findings)


@pytest.mark.parametrize("keeps", KEEPS)
@pytest.mark.parametrize("habit", ["timed-lock", "fixture", "settings", "workspace", "marks"])
def test_harmless_files_get_no_blame(habit, keeps):
    assert search(f"{habit}-{keeps}").verdict == "pass"


@pytest.mark.parametrize("keeps", KEEPS)
def test_an_image_holds_the_lock_that_a_kill_would_leave(sandbox_of, keeps):
    sandbox = sandbox_of(f"lock-{keeps}")
    sandbox.watch(True)
    sandbox.empty()
    base, call = sandbox.capture(), sandbox.call(ADD)
    stops = sandbox.stops(call, lambda: not call.answer, may_block=False, named=True)
    images = [sandbox.capture() for stop in stops if stop.kind == "rename"]
    sandbox.restore(images[0])
    assert finish(sandbox) == "FileExistsError"
    sandbox.restore(base)
    assert finish(sandbox) == {"ok": True}


def test_a_warm_daemon_keeps_its_file_and_a_dead_one_does_not(sandbox_of):
    sandbox = sandbox_of("daemon-nothing")
    file = sandbox.host.user_folder / "tmp/daemon"
    sandbox.empty()
    base = sandbox.capture()
    finish(sandbox)
    pid, snapshot = file.read_text(), sandbox.capture()
    sandbox.restore(base)
    assert file.read_text() == pid and Path("/proc", pid).exists()
    sandbox.kill()
    assert file.exists()
    sandbox.restore(snapshot)
    assert not file.exists()
