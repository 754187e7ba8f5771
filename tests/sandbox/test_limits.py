"""Each wait of the harness ends, and one that runs out is no finding."""

import os
import signal
import subprocess
import time
from dataclasses import replace

import pytest
from toys import job

from aftercrash import Action
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.run.workers import Task, Worker
from aftercrash.sandbox import limits
from aftercrash.sandbox import sandbox as module
from aftercrash.sandbox.guarded import Guarded
from aftercrash.sandbox.inside import guardian


@pytest.fixture
def sandbox_of(monkeypatch):
    def start(flaw):
        sandbox = worker.do(Task(job(flaw), lambda bench: bench.sandbox))
        sandbox.empty()
        sandbox.patience = 0.5
        short.setattr(limits, "HOUSEKEEPING", 0.5)
        short.setattr(module, "START_PATIENCE", 0.5)
        return sandbox

    with Worker() as worker, monkeypatch.context() as short:
        yield start


def test_a_scan_never_enters_a_fixture():
    with subprocess.Popen(["sh", "-c", "sleep 60 & echo $!; wait"], stdout=subprocess.PIPE) as fixture:
        child = int(fixture.stdout.readline())
        whole, spared = guardian.descendants(os.getpid()), guardian.descendants(os.getpid(), [fixture.pid])
        os.kill(child, signal.SIGKILL)
    assert set(whole) - set(spared) == {fixture.pid, child}


def test_a_zombie_that_nobody_reaps_does_not_hold_up_a_kill():
    with subprocess.Popen(["sleep", "60"]) as child:
        assert guardian.kill_all(lambda: [child.pid], 0.05) == {child.pid}


def test_a_guardian_that_stands_still_is_given_up(monkeypatch):
    monkeypatch.setattr(limits, "HOUSEKEEPING", 0.2)
    guarded = Guarded()
    os.kill(guarded.pid, signal.SIGSTOP)
    with pytest.raises(Unavailable, match="true did not start"):
        guarded.start(["true"])
    with pytest.raises(Unavailable, match="was not cleared"):
        guarded.close()
    guarded.folder.rmdir()


def test_a_fork_server_that_stands_still_is_given_up(sandbox_of):
    sandbox = sandbox_of("sound")
    os.kill(sandbox.host._pid, signal.SIGSTOP)
    with pytest.raises(Unavailable, match="did not fork"):
        sandbox.call(Action("add", "a", token="t1"))


def test_a_close_that_hangs_is_an_error_and_no_finding(sandbox_of):
    sandbox = sandbox_of("pg-sound")
    os.kill(sandbox._fork().pid, signal.SIGSTOP)
    sandbox.callers[0].actor = "a"
    with pytest.raises(HarnessError, match="the driver's close failed"):
        sandbox.empty()


def test_a_reader_that_never_returns_is_an_error(sandbox_of):
    sandbox = sandbox_of("sound")
    sandbox.adapter = replace(sandbox.adapter, read=lambda store: time.sleep(60))
    with pytest.raises(HarnessError, match="the reader did not return"):
        sandbox.read()


def test_a_database_that_stands_still_is_inconclusive(sandbox_of):
    sandbox = sandbox_of("pg-sound")
    server = sandbox.server._cluster._guarded.processes()
    for pid in server:
        os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(Unavailable, match="PostgreSQL did not answer"):
            sandbox.capture()
    finally:
        for pid in server:
            os.kill(pid, signal.SIGCONT)


def test_a_limit_keeps_the_timer_around_it():
    with pytest.raises(HarnessError, match="outer"), limits.time_limit(0.1, HarnessError, "outer"):
        with limits.time_limit(60, Unavailable, "inner"):
            pass
        time.sleep(5)
