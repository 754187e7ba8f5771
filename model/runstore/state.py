"""A run's state, which has a revision and changes only by compare-and-swap.

    update(operation, expected, status)  ->  {"revision": N} or {"error": "conflict"}
    read()                               ->  {"revision": N, "status": S}
    receipt(operation)                   ->  {"revision": N or None}, where receipts are offered
    the readback                             {"revision": N, "status": S, "receipts": {operation: N}}

A new run has revision 0 and the status "created". The readback has "receipts" only where they are offered.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from aftercrash import Action, Eventually, Model, Outcome, Rule

SOURCE = "the run-store contract: State"
ADVANCES = Rule("an update at the current revision commits, and raises it by one", SOURCE)
ONE_WINS = Rule("of two updates at one revision, one wins and the other must reread", SOURCE)
UNSEEN = Rule("an update at a revision that never was is refused", SOURCE)
REPEATED = Rule("a repeated update commits nothing more", SOURCE)
REUSED = Rule("an operation id stands for one update", SOURCE)
CURRENT = Rule("a read returns the last committed state", SOURCE)
RECEIPTS = Rule("an update has a receipt exactly if it committed", SOURCE)

Repeat = Literal["replayed", "refused"]
"""How a system answers a request that has already committed: as it did then, or with a conflict."""

CONFLICT = {"error": "conflict"}


class Update(NamedTuple):
    operation: str
    expected: int
    status: str


History = tuple[Update, ...]


@dataclass(frozen=True)
class RunState(Model[History]):
    repeat: Repeat = "replayed"
    receipts: bool = True
    """The system keeps operation ids, and can be asked about one."""
    unseen_revisions: bool = True
    """A caller can name a revision that it never read."""
    revisions: int = 3

    leaves_out = ("more than one run", "which changes of status are legal")
    rules = (ADVANCES, ONE_WINS, UNSEEN, REPEATED, REUSED, CURRENT, RECEIPTS)
    always = {
        "each update built on the one before": lambda s: all(u.expected == n for n, u in enumerate(s)),
    }
    sometimes = {
        "a worker loses a race": lambda t: t.rule is ONE_WINS,
        "an update is repeated after a later one": lambda t: (
            t.rule is REPEATED and t.action["expected"] < len(t.before) - 1
        ),
    }
    eventually = {
        "a worker that rereads can complete the run": Eventually(
            lambda s: bool(s) and s[-1].status == "completed", assuming="no other worker writes meanwhile"
        )
    }

    @property
    def bounds(self) -> str:  # type: ignore[override]
        return f"2 workers, {self.revisions} revisions"

    def initial(self) -> History:
        return ()

    def actions(self, state: History) -> Iterator[Action]:
        for worker in "ab":
            for status in ("running", "waiting"):
                if len(state) < self.revisions:
                    yield Action("update", worker, at="the current revision", status=status)
                yield Action("update", worker, at="the revision before", status=status)
            yield Action("read", worker)
        yield Action("update", at="the first revision", status="running")
        if self.unseen_revisions:
            yield Action("update", at="the next revision", status="running")
        if self.receipts:
            yield Action("update", at="the current revision", status="running", reusing="the first id")
            yield from (Action("receipt", operation=operation) for operation in ("a0", "b1"))

    def bind(self, state: History, action: Action) -> Action | None:
        if "at" not in action.args:
            return action
        expected = {
            "the first revision": 0,
            "the revision before": len(state) - 1,
            "the current revision": len(state),
            "the next revision": len(state) + 1,
        }[action["at"]]
        if expected < 0 or (action.get("reusing") and not state):
            return None
        operation = state[0].operation if action.get("reusing") else f"{action.actor}{expected}"
        return Action("update", action.actor, operation=operation, expected=expected, status=action["status"])

    def step(self, state: History, request: Action) -> Iterator[Outcome[History]]:
        if request.verb == "read":
            yield Outcome(state, _head(state), CURRENT)
        elif request.verb == "receipt":
            yield Outcome(state, {"revision": _receipts(state).get(request["operation"])}, RECEIPTS)
        elif (update := Update(**request.args)) in state:
            first = {"revision": update.expected + 1}
            yield Outcome(state, first if self.repeat == "replayed" else CONFLICT, REPEATED)
        elif self.receipts and update.operation in _receipts(state):
            yield Outcome(state, CONFLICT, REUSED)
        elif update.expected != len(state):
            yield Outcome(state, CONFLICT, ONE_WINS if update.expected < len(state) else UNSEEN)
        else:
            yield Outcome((*state, update), {"revision": len(state) + 1}, ADVANCES)

    def view(self, state: History) -> Any:
        return _head(state) | ({"receipts": _receipts(state)} if self.receipts else {})

    def recover(self, state: History) -> Action | None:
        if _head(state)["status"] == "completed":
            return None
        return Action("update", operation="the last", expected=len(state), status="completed")


def _head(state: History) -> dict[str, Any]:
    return {"revision": len(state), "status": state[-1].status if state else "created"}


def _receipts(state: History) -> dict[str, int]:
    return {update.operation: update.expected + 1 for update in state}
