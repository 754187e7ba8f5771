"""The store of tokens, with files in its HOME and TMPDIR. `toy.HABIT-KEEPS` has one habit."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tokens import Files, read_file, toy

from aftercrash import Adapter

DAEMON = (
    "import os, sys, time; open(sys.argv[1], 'x').write(str(os.getpid())); print(flush=True); time.sleep(600)"
)


def temporary(name):
    return Path(os.environ["TMPDIR"], name)


def start_daemon(file):
    daemon = subprocess.Popen([sys.executable, "-S", "-c", DAEMON, file], stdout=subprocess.PIPE)
    assert daemon.stdout.readline(), "the daemon found a file in its way"


class Driver(Files):
    @staticmethod
    def preload(ctx):
        if "fixture" in ctx.options["habit"]:
            start_daemon(temporary("fixture"))

    @staticmethod
    def setup(ctx):
        Files.setup(ctx)
        if ctx.options["habit"] == "settings":
            (Path.home() / "settings").mkdir()

    def __init__(self, ctx):
        super().__init__(ctx)
        self.habit = ctx.options["habit"]
        if self.habit == "workspace":
            self.workspace = Path(tempfile.mkdtemp())

    def add(self, token):
        if "fixture" in self.habit:
            temporary("fixture").stat()
        if "daemon" in self.habit and not temporary("daemon").exists():
            start_daemon(temporary("daemon"))
        if self.habit == "settings":
            (Path.home() / "settings").stat()
        if self.habit == "workspace":
            self.workspace.stat()
        if self.habit == "marks":
            if temporary(token).exists() and token not in self.file.read_text():
                return {"ok": False}
            reply = super().add(token)
            temporary(token).touch()
            return reply
        return super().add(token)

    def save(self, data):
        if "lock" not in self.habit:
            super().save(data)
            return
        lock = Path.home() / "lock" if self.habit == "home-lock" else temporary("lock")
        with suppress(FileNotFoundError):
            if self.habit == "timed-lock" and time.time() - lock.stat().st_mtime > 500:
                lock.unlink()
        lock.touch(exist_ok=False)
        super().save(data)
        lock.unlink()

    def close(self):
        pass


HABITS = "lock home-lock timed-lock fixture fixture-lock daemon daemon-lock settings workspace marks"
for habit in HABITS.split():
    for keeps in ("anything", "connections", "nothing"):
        options = {"flaw": "sound", "habit": habit}
        adapter = Adapter(Driver, read_file, keeps=keeps, scratch=["*.tmp", "*.lock"], options=options)
        globals()[f"{habit}-{keeps}"] = replace(toy(f"toy.{habit}-{keeps}", adapter, "file"), downtime=1000)
