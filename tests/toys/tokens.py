"""A store of tokens, each paid once, on a file or on PostgreSQL. `toy.FLAW` is the store with one flaw."""

import fcntl
import json
import mmap
import os
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from aftercrash import Action, Adapter, Model, Outcome, Rule, Scenario, Start

ADDS, ONCE = Rule("a new token is added"), Rule("a token is added once")


@dataclass(frozen=True)
class Tokens(Model):
    unreachable: bool = False
    busy: bool = False
    rules = (ADDS, ONCE)
    interchangeable = ("a", "b")

    @property
    def sometimes(self):
        return {"a repeat": lambda step: step.rule == ONCE and not self.unreachable}

    def initial(self):
        return ()

    def actions(self, state):
        return [Action("add", actor, token=token) for actor in "ab" for token in ("t1", "t2")]

    def step(self, state, request):
        if request["token"] in state:
            yield Outcome(state, {"ok": False}, ONCE)
        else:
            yield Outcome((*state, request["token"]), {"ok": True}, ADDS)
        if self.busy:
            yield Outcome(state, {"busy": True}, Rule("a hurt store may be busy", needs_fault=True))

    def view(self, state):
        return {"tokens": state, "total": len(state)}


class Files:
    def __init__(self, ctx):
        self.ctx, self.flaw, self.file = ctx, ctx.options["flaw"], ctx.store / "tokens.json"

    @staticmethod
    def preload(ctx):
        if ctx.options["flaw"] == "fixture":
            careless = "import os, time; time.sleep(0.2); os.fork(); time.sleep(600)"
            Files.fixture = subprocess.Popen([sys.executable, "-c", careless])

    @staticmethod
    def setup(ctx):
        (ctx.store / "tokens.json").write_text('{"tokens": [], "total": 0}'.ljust(200))

    def add(self, token):
        self.misbehave(token)
        if self.flaw == "busy" and token == "t2":
            return {"busy": True}
        if self.flaw == "talks":
            return "x" * 17_000_000
        with open(self.ctx.store / "tokens.lock", "a") as lock:
            if self.flaw != "no-lock":
                fcntl.flock(lock, fcntl.LOCK_EX)
            stored = json.loads(self.file.read_text())
            if token in stored["tokens"] and self.flaw != "repeats":
                if self.flaw == "lies-and-loses" and len(stored["tokens"]) > 1:
                    self.save(json.dumps(stored | {"total": 0}).encode())
                self.sync(self.ctx.store)
                return {"ok": self.flaw.startswith("lies")}
            stored = {"tokens": [*stored["tokens"], token], "total": stored["total"] + 1}
            self.save(json.dumps(stored).encode())
            if self.flaw == "memo-reader":
                self.ctx.memo["stored"] = stored
        return {"ok": True}

    def save(self, data):
        if self.flaw == "idle":
            return
        if self.flaw == "mmap":
            with open(self.file, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
                memory[:] = data.ljust(200)
            return
        if self.flaw == "outside":
            with open(os.path.expanduser("~/state"), "w") as file:
                file.write("x")
        if self.flaw == "dsync-once":
            self.overwrite(self.file.read_bytes(), os.O_DSYNC)
            self.overwrite(data.ljust(200), 0)
            return
        if self.flaw == "hard-link":
            (link := Path(os.environ["TMPDIR"], os.urandom(4).hex())).hardlink_to(self.file)
            link.write_bytes(data)
            return
        if self.flaw in ("moves-out", "moves-aside"):
            folder = os.environ["TMPDIR"] if self.flaw == "moves-out" else self.ctx.store
            old, new = (Path(folder, name) for name in ("old.tmp", "new.tmp"))
            new.write_bytes(data)
            self.file.replace(old)
            new.replace(self.file)
            return
        draft = self.file if self.flaw == "in-place" else self.ctx.store / f"{os.getpid()}.tmp"
        if self.flaw == "drafts-outside":
            draft = Path(os.environ["TMPDIR"], draft.name)
        with open(draft, "wb", 0 if self.flaw == "short-write" else -1) as file:
            with suppress(*[OSError] * (self.flaw == "swallows")):
                file.write(data)
                file.flush()
                if self.flaw != "no-file-sync":
                    os.fsync(file.fileno())
                draft.replace(self.file)
            with suppress(OSError):
                file.close()
        self.sync(self.ctx.store)

    def overwrite(self, data, flags):
        descriptor = os.open(self.file, os.O_WRONLY | flags)
        os.write(descriptor, data)
        os.close(descriptor)

    def sync(self, folder):
        if self.flaw != "no-folder-sync":
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def misbehave(self, token):
        if self.flaw == "hangs" and token == "t2":
            time.sleep(60)
        elif self.flaw == "fixture":
            time.sleep(0.01)
        elif self.flaw == "floods":
            sys.stdout.write("x" * 1_000_000)
        elif self.flaw == "forks" and token == "t2":
            subprocess.run("while :; do sleep 60 & done", shell=True, check=False)
        elif self.flaw == "raises":
            raise ValueError("\x1b[31m<b>no</b> at postgresql://me:hunter2@db or password=hunter2")
        elif self.flaw == "daemon":
            subprocess.Popen(["sleep", "600"], start_new_session=True)
            time.sleep(0.05)
        elif self.flaw == "flaky" and token == "t2":
            # Only the clock's folder outlives a trace, and is private to the run.
            with suppress(FileExistsError):
                open(self.ctx.clock.with_name("once"), "x").close()
                self.save(b'{"tokens": [], "total": 7}')
        elif self.flaw == "often" and token == "t2":
            with open(self.ctx.clock.with_name("calls"), "a") as calls:
                if calls.write("x") and calls.tell() % 3:
                    self.save(b'{"tokens": ["t2"], "total": 1}')
        elif self.flaw == "fails-then-stalls":
            time.sleep(600 * (token == "t2"))
            self.save(b'{"tokens": ["t1", "t2"], "total": 2}')

    def clock(self):
        return time.time() if self.flaw == "real-clock" else self.ctx.now()


cache_text = cache(Path.read_text)


def read_file(store):
    if store.options["flaw"] == "constant-reader":
        return {"tokens": [], "total": 0}
    if store.options["flaw"] == "memo-reader":
        return store.memo.get("stored", {"tokens": [], "total": 0})
    read = cache_text if store.options["flaw"] == "cached-reader" else Path.read_text
    return json.loads(read(store.path / "tokens.json"))


class Postgres:
    @staticmethod
    def preload(ctx):
        import psycopg

        Postgres.psycopg = psycopg

    @staticmethod
    def setup(ctx):
        Postgres(ctx).db.execute(
            "CREATE TABLE tokens (n serial, token text UNIQUE); CREATE TABLE total AS SELECT 0 AS total"
        )

    def __init__(self, ctx):
        self.ctx, self.flaw = ctx, ctx.options["flaw"]
        self.db = self.psycopg.connect(ctx.dsn, autocommit=True)

    def add(self, token):
        if self.db.closed:
            self.__init__(self.ctx)
        if self.flaw == "async-commit":
            self.db.execute("SET synchronous_commit = off")
        try:
            with nullcontext() if self.flaw == "two-commits" else self.db.transaction():
                added = self.db.execute(
                    "INSERT INTO tokens (token) VALUES (%s) ON CONFLICT DO NOTHING", [token]
                )
                if added.rowcount:
                    self.db.execute("UPDATE total SET total = total + %s", [1])
        except self.psycopg.OperationalError:
            if self.flaw != "blind-retry":
                raise
            self.__init__(self.ctx)
            self.db.execute("INSERT INTO tokens (token) VALUES (%s) ON CONFLICT DO NOTHING", [token])
            self.db.execute("UPDATE total SET total = total + 1")
            return {"ok": True}
        return {"ok": bool(added.rowcount)}

    def close(self):
        self.db.close()


def read_postgres(store):
    with store.postgres() as db:
        tokens = [token for (token,) in db.execute("SELECT token FROM tokens ORDER BY n")]
        return {"tokens": tokens, "total": db.execute("SELECT total FROM total").fetchone()[0]}


def toy(name, adapter, backend):
    model, starts = Tokens(name == "toy.unreachable", name == "toy.busy"), [Start(depth=(2, 2, 2))]
    return Scenario(name, model, adapter, backends=[backend], starts=starts, calls={"quick": 250})


FILE_FLAWS = """sound in-place no-file-sync no-folder-sync no-lock repeats swallows short-write idle constant-reader
outside mmap real-clock hangs floods forks raises daemon flaky unreachable cached-reader lies lies-and-loses
busy fixture dsync-once moves-out moves-aside hard-link drafts-outside memo-reader often talks fails-then-stalls"""
for flaw in FILE_FLAWS.split():
    patience = {"hangs": 1, "fails-then-stalls": 600}.get(flaw, 60)
    adapter = Adapter(
        Files, read_file, scratch=["*.tmp", "*.lock"], options={"flaw": flaw}, patience=patience
    )
    globals()[f"file-{flaw}"] = toy(f"toy.{flaw}", adapter, "file")
for flaw in ("sound", "two-commits", "async-commit", "blind-retry"):
    adapter = Adapter(Postgres, read_postgres, keeps="connections", options={"flaw": flaw})
    globals()[f"pg-{flaw}"] = toy(f"toy.pg-{flaw}", adapter, "postgresql")
