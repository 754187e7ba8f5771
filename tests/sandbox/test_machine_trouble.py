"""When the machine fails and not the target, the verdict says so."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from toys import job, search

from aftercrash.errors import Unavailable
from aftercrash.run.searching import prepare, survey
from aftercrash.run.workers import Task, Worker
from aftercrash.sandbox import guarded
from aftercrash.sandbox.files import folder
from aftercrash.sandbox.inside import guardian


def test_a_database_that_dies_is_not_blamed_on_the_target():
    work = job("pg-sound")
    with Worker() as worker:
        unit = worker.do(Task(work, prepare)).units[0]
        worker.do(Task(work, survey, (unit,)))
        worker.bench.sandbox.server._cluster._guarded.kill()
        with pytest.raises(Unavailable, match="PostgreSQL"):
            worker.do(Task(work, survey, (unit,)))


def test_a_full_disk_is_inconclusive(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(folder, "_create", full)
    result = search("sound")
    assert result.verdict == "inconclusive" and "no room left" in result.shortfalls[0]


def test_a_small_shared_memory_is_passed_over(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=64 << 20))
    assert guarded.scratch_root() == Path(tempfile.gettempdir())


def test_the_next_run_clears_only_folders_that_nobody_holds():
    left, held = Path(tempfile.mkdtemp(prefix=guarded.PREFIX)), guarded.Guarded()
    try:
        for each in (left, held.folder):
            os.utime(each, (0, 0))
        guarded.clear_abandoned()
        assert (left.exists(), held.folder.exists()) == (False, True)
    finally:
        held.close()


def test_a_child_is_reaped_even_when_its_signal_is_missed():
    script = """
import os, runpy, signal, sys, time
runpy.run_path(sys.argv[1])["keep_reaping"]()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
child = os.fork() or os._exit(0)
while os.path.exists(f"/proc/{child}"):
    time.sleep(0.01)
os._exit(0)
"""
    assert (
        subprocess.run([sys.executable, "-c", script, guardian.__file__], timeout=60, check=False).returncode
        == 0
    )
