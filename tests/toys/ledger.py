"""Balances in a file or in SQLite. `ledger.FLAW` has one flaw that only a later tier of the search can show."""

import fcntl
import json
import os
import sqlite3
import time
from contextlib import closing, contextmanager
from dataclasses import replace

from aftercrash import Action, Adapter, Model, Outcome, Rule, Scenario, Start

BOOKS, SHOWS = Rule("an entry is booked once"), Rule("the entries are shown")
STALE_AFTER, COMPACT_AT = 300, 7


class Entries(Model):
    rules = (BOOKS, SHOWS)

    def __init__(self, names):
        self.names = names

    def initial(self):
        return frozenset()

    def actions(self, state):
        for actor in "ab":
            yield from (Action("book", actor, name=name) for name in self.names if name not in state)
            yield Action("show", actor)

    def step(self, state, request):
        if request.verb == "book":
            yield Outcome(state | {request["name"]}, None, BOOKS)
        else:
            yield Outcome(state, sorted(state), SHOWS)

    def view(self, state):
        return sorted(state)


class Files:
    def __init__(self, ctx):
        self.flaw, self.folder, self.file = ctx.options["flaw"], ctx.store, ctx.store / "entries"
        is_due = self.flaw == "start-up-rewrites-when-grown" and len(self.load()) >= COMPACT_AT
        if self.flaw == "start-up-rewrites" or is_due:
            self.file.write_text(json.dumps(self.load()))

    @staticmethod
    def setup(ctx):
        (ctx.store / "entries").write_text("[]")

    def book(self, name):
        if self.flaw == "updates-in-place":
            with open(self.file, "r+") as file:
                names = sorted({*json.load(file), name})
                os.pwrite(file.fileno(), json.dumps(names).ljust(80).encode(), 0)
            return
        with self.lock_file() if self.flaw == "steals-old-locks" else self.flock():
            names = sorted({*self.load(), name})
            if self.flaw == "rewrites-when-grown" and len(names) == COMPACT_AT:
                self.file.write_text(json.dumps(names))
                return
            draft = self.folder / ("draft" if self.flaw == "reuses-draft" else f"{os.getpid():08}.tmp")
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT), "w") as file:
                file.write(json.dumps(names))
            if self.flaw == "syncs":
                sync(draft)
            if self.flaw == "moves-aside":
                self.file.rename(self.folder / "old")
            draft.rename(self.file)
            if self.flaw == "syncs":
                sync(self.folder)

    def show(self):
        if self.flaw == "looks-twice":
            count = len(self.load())
            return self.load()[-count:] if count else []
        names = self.load() if self.file.exists() else []
        if self.flaw == "show-rewrites":
            self.file.write_text(json.dumps(names))
        elif self.flaw == "costly-show-rewrites" and names:
            time.sleep(0.02)
            self.file.write_text(json.dumps(names))
        return names

    def load(self):
        return json.loads(self.file.read_text())

    @contextmanager
    def flock(self):
        with open(self.folder / "lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
            if self.flaw == "unlinks-lock":
                (self.folder / "lock").unlink(missing_ok=True)

    @contextmanager
    def lock_file(self):
        lock = self.folder / "lock"
        while True:
            try:
                lock.touch(exist_ok=False)
                break
            except FileExistsError:
                if lock.exists() and time.time() - os.stat(lock).st_mtime > STALE_AFTER:
                    break
                time.sleep(0.005)
        yield
        lock.unlink(missing_ok=True)


def sync(path):
    file = os.open(path, os.O_RDONLY)
    os.fsync(file)
    os.close(file)


def read_file(store):
    file = store.path / "entries"
    return json.loads((file if file.exists() else store.path / "old").read_text())


class Sqlite:
    def __init__(self, ctx):
        if ctx.options["flaw"] == "drops-journal":
            (ctx.store / "entries.db-journal").unlink(missing_ok=True)
        self.db = sqlite3.connect(ctx.store / "entries.db")

    @staticmethod
    def setup(ctx):
        with closing(sqlite3.connect(ctx.store / "entries.db")) as db:
            db.executescript(
                "".join(f"CREATE TABLE t{n} (name PRIMARY KEY) WITHOUT ROWID;" for n in range(4))
            )

    def book(self, name):
        with self.db:
            if self.db.execute("INSERT OR IGNORE INTO t0 VALUES (?)", [name]).rowcount:
                for number in (1, 2, 3):
                    self.db.execute(f"INSERT INTO t{number} VALUES (?)", [name])

    def show(self):
        return [name for (name,) in self.db.execute("SELECT name FROM t0 ORDER BY name")]

    def close(self):
        self.db.close()


def read_sqlite(store):
    with store.sqlite("entries.db") as db:
        return sorted(name for (name,) in db.execute("SELECT * FROM t0 INTERSECT SELECT * FROM t3"))


def ledger(flaw, driver=Files, read=read_file, names=("a long name", "middle", "z"), **settings):
    adapter = Adapter(driver, read, options={"flaw": flaw}, **settings)
    return Scenario(f"ledger.{flaw}", Entries(names), adapter, starts=[Start(depth=(0, 1, 2))])


FLAWS = """sound syncs start-up-rewrites show-rewrites reuses-draft moves-aside
updates-in-place looks-twice unlinks-lock steals-old-locks"""
globals().update({flaw: ledger(flaw) for flaw in FLAWS.split()})
MANY = tuple(f"entry {number}" for number in range(9))
grown, grown_at_start = (
    ledger(flaw, names=MANY) for flaw in ("rewrites-when-grown", "start-up-rewrites-when-grown")
)
costly, costly_show = (
    replace(ledger(flaw, keeps="nothing", scratch=["*.tmp", "lock"]), calls={"quick": 3000, "ci": 3000})
    for flaw in ("costly", "costly-show-rewrites")
)
in_sqlite = ledger("in-sqlite", Sqlite, read_sqlite, keeps="connections")
careless = ledger("drops-journal", Sqlite, read_sqlite, keeps="connections")
