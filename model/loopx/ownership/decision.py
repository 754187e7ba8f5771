"""The ways in which an ownership request can end: a commit with its receipt, or a refusal."""

from __future__ import annotations

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import cache
from posixpath import normpath
from typing import Any

from aftercrash import Action, OneOf, Outcome, Rule
from aftercrash.model.loopx.ownership import rules as R
from aftercrash.model.loopx.ownership.state import LEASE_VERBS, Lease, Receipt, State, Todo, show_lease

Outcomes = list[Outcome[State]]

# A request is "recovered" when the store's answer was lost, and LoopX then found its own receipt.
APPLIED, SEALED = OneOf("applied", "recovered"), OneOf("no_change", "recovered")


class Decision:
    def __init__(self, holds: Callable[[Rule], bool], state: State, todo: Todo, request: Action) -> None:
        self.holds, self.state, self.todo, self.request = holds, state, todo, request
        self.who, self.args = request.actor, request.args
        self.live = todo.live(state.now)

    def extended(self, lease: Lease, **changes: Any) -> Lease:
        return lease._replace(version=lease.version + 1, expires=self.state.now + self.args["ttl"], **changes)

    def retired(self) -> Lease | None:
        return self.todo.lease and self.todo.lease._replace(released=True)

    def commit(self, rule: Rule, wrote: str = "", **changes: Any) -> Outcomes:
        """One commit holds the new state, an event that names what changed, and the request's receipt."""
        old, request = self.todo, self.request
        lease = changes.get("lease", old.lease)
        for name, value in changes.items():
            if name != "lease" and getattr(old, name) != value:
                wrote = "todo"
        if lease != old.lease:
            wrote = "lease todo" if wrote else "lease"
        receipt = Receipt(identity(request), request.verb, self.who, tuple(self.args.items()), lease, wrote)
        new = old._replace(log=(*old.log, receipt), **changes)
        state = State(tuple([new if todo is old else todo for todo in self.state.todos]), self.state.now)
        rule = rule if wrote or rule.left_open else R.SEAL
        return [Outcome(state, self.success(APPLIED if wrote else SEALED, lease), self.timed(rule))]

    def success(self, result: Any, lease: Lease | None) -> dict[str, Any]:
        if "key" in self.args and self.request.verb in LEASE_VERBS:
            return {"ok": True, "result": result, "lease": show_lease(lease)}
        return {"ok": True, "result": result}

    def refuse(self, against: list[Rule]) -> Outcomes:
        """A refusal writes nothing. With nothing against the request, there is none."""
        if not against:
            return []
        return [Outcome(self.state, refusal(*against), R.SEVERAL if against[1:] else self.timed(against[0]))]

    def decline(self, rule: Rule) -> Outcomes:
        """A refusal for which no document names a code."""
        return [Outcome(self.state, {"ok": False}, rule)]

    def moot(self) -> Outcomes:
        return self.decline(R.MOOT) + self.commit(R.MOOT) + self.commit(R.MOOT, wrote="todo")

    def timed(self, rule: Rule) -> Rule:
        """Name the two moments around a deadline, so that each verb that reads the clock is tried at both."""
        lease = self.todo.lease
        if lease and not lease.released and 0 <= lease.expires - self.state.now <= 1 and rule in _TIMED:
            return R.LAST_SECOND if self.live else R.DEADLINE
        return rule


_TIMED = {
    R.HELD,
    R.ONE_EXECUTION,
    R.TAKE_OVER,
    R.EXPIRED,
    R.RENEW,
    R.TRANSFER,
    R.CLAIM,
    R.EDIT,
    R.FINISH,
    R.INSPECT,
    R.INACTIVE,
}


def identity(request: Action) -> tuple[Any, ...]:
    """What makes two requests on a Todo the same operation."""
    verb, args = request.verb, request.args
    if "op" in args:
        return verb, request.actor, args["op"]
    if verb == "acquire":
        return verb, request.actor, args["key"]
    if verb in ("renew", "transfer", "release"):
        return verb, request.actor, args["key"], args["version"]
    return (verb,)


@cache
def refusal(*against: Rule) -> dict[str, Any]:
    return {"ok": False, "error": OneOf(*dict.fromkeys(code for rule in against for code in R.CODES[rule]))}


@cache
def overlap(these: tuple[str, ...], those: tuple[str, ...]) -> Rule | None:
    """The rule by which two sets of write scopes conflict, if any."""

    def covers(scope: str, path: str) -> bool:
        return fnmatchcase(path, scope + "*" if scope.endswith("/") else scope)

    pairs = [(this, that) for this in these for that in those]
    if any(this == that for this, that in pairs):
        return R.SAME_SCOPE
    if any(covers(this, that) or covers(that, this) for this, that in pairs):
        return R.COVERED
    return R.ALIAS if any(normpath(this) == normpath(that) for this, that in pairs) else None
