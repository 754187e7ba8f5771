"""A desk with one note and one loan, in a file. `desk.FLAW` is the desk with one flaw."""

import fcntl
import json
import os
import random
import time
from typing import NamedTuple

from hypothesis import strategies as st

from aftercrash import Action, Adapter, Model, Outcome, Rule, Scenario, Start

WRITES, LENDS = Rule("a note is kept whole"), Rule("a free desk lends either pen")
RETURNS, LATE = Rule("a pen is taken back in time"), Rule("a late pen is refused")
PAGE, LOAN = 4096, 30


class Desk(NamedTuple):
    note: str = ""
    pen: str = ""
    left: int = 0


class DeskModel(Model):
    rules = (WRITES, LENDS, RETURNS, LATE)
    strategies = {"write": {"note": st.integers(1, 3).map(lambda pages: "x" * pages * PAGE + "y")}}

    def initial(self):
        return Desk()

    def actions(self, state):
        yield from (Action("write", "a", note="hi"), Action("write", "b", note="ho"))
        yield Action("give_back", "b", pen=state.pen) if state.pen else Action("lend", "b")

    def step(self, state, request):
        if request.verb == "write":
            yield Outcome(state._replace(note=request["note"]), None, WRITES)
        elif request.verb == "lend" and state.pen:
            yield Outcome(state, state.pen, LENDS)
        elif request.verb == "lend":
            yield from (Outcome(state._replace(pen=pen, left=LOAN), pen, LENDS) for pen in ("blue", "red"))
        elif request["pen"] == state.pen and state.left:
            yield Outcome(state._replace(pen="", left=0), True, RETURNS)
        else:
            yield Outcome(state, False, LATE)

    def view(self, state):
        return {"note": state.note, "pen": state.pen}

    def deadlines(self, state):
        return {"the loan": state.left} if state.left else {}

    def elapse(self, state, seconds):
        return state._replace(left=max(0, state.left - seconds))


class Driver:
    def __init__(self, ctx):
        self.ctx, self.flaws, self.file = ctx, ctx.options["flaws"], ctx.store / "desk.json"

    @staticmethod
    def setup(ctx):
        (ctx.store / "desk.json").write_text('{"note": "", "pen": "", "until": 0}')

    def write(self, note):
        if "dawdles" in self.flaws:
            time.sleep(0.15)
        if "trips" in self.flaws and random.SystemRandom().random() < 0.4:
            raise KeyError(note)
        with self.locked():
            if "tears-notes" in self.flaws:
                self.save(note="?")
            if "jitters" in self.flaws and self.load()["note"] and random.SystemRandom().random() < 0.5:
                note = "?"
            if "tears-pages" in self.flaws and len(note) > PAGE:
                self.save(note=note[:PAGE])
            self.save(note=note[:PAGE] if "cuts-pages" in self.flaws else note)

    def lend(self):
        with self.locked():
            if not self.load()["pen"]:
                if "tears-loans" in self.flaws:
                    self.save(note="?", was=self.load()["note"])
                    self.save(note=self.load()["was"])
                self.save(pen="red", until=self.ctx.now() + LOAN)
            return self.load()["pen"]

    def give_back(self, pen):
        with self.locked():
            stored = self.load()
            late = self.ctx.now() - stored["until"]
            allowed = late < 0 or (late == 0 and "off-by-one" in self.flaws) or "never-late" in self.flaws
            if pen != stored["pen"] or not allowed:
                return False
            if not ("keeps-red" in self.flaws and pen == "red"):
                self.save(pen="")
            return True

    def clock(self):
        return time.time() if "real-clock" in self.flaws else self.ctx.now()

    def locked(self):
        lock = open(self.ctx.store / "desk.lock", "a")  # noqa: SIM115
        patience = time.monotonic() + (0 if "impatient" in self.flaws else 2.5)
        while "impatient" in self.flaws or "times-out" in self.flaws:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return lock
            except BlockingIOError:
                if time.monotonic() >= patience:
                    raise
                time.sleep(0.05)
        if "no-lock" not in self.flaws:
            fcntl.flock(lock, fcntl.LOCK_EX)
        return lock

    def load(self):
        return json.loads(self.file.read_text())

    def save(self, **changes):
        draft = self.ctx.store / "draft"
        draft.write_text(json.dumps(self.load() | changes))
        os.replace(draft, self.file)


def read(store):
    if "slow-reader" in store.options["flaws"]:
        time.sleep(0.05)
    stored = json.loads((store.path / "desk.json").read_text())
    return {"note": stored["note"], "pen": stored["pen"]}


def desk(*flaws):
    return Scenario(
        f"desk.{'+'.join(flaws)}",
        DeskModel(),
        Adapter(Driver, read, scratch=["draft", "*.lock"], options={"flaws": flaws}),
        faults=["crash", "lost-response", "lease-expiry", "pause"],
        starts=[Start(depth=(2, 2, 6))],
        calls={"quick": 400},
    )


FLAWS = """sound keeps-red cuts-pages tears-pages off-by-one never-late real-clock impatient times-out no-lock
no-lock+dawdles jitters trips tears-notes slow-reader+tears-notes tears-notes+tears-loans"""
globals().update({name: desk(*name.split("+")) for name in FLAWS.split()})
