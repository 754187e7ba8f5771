"""The state of a goal's Todos and leases, and what a readback shows of it."""

from __future__ import annotations

from typing import Any, NamedTuple

AGENTS = ("a", "b")
"""The registered agents. Any other actor is a stranger."""

LEASE_VERBS = ("acquire", "claim", "renew", "transfer", "release")

A_DATE = "a distant date"
"""A wait that no trace outlasts."""

Proof = tuple[str, int]
"""An execution key and a lease version."""


class Lease(NamedTuple):
    owner: str
    key: str
    version: int
    epoch: int
    expires: int
    scopes: tuple[str, ...]
    released: bool = False


class Receipt(NamedTuple):
    """A committed request."""

    identity: tuple[Any, ...]
    verb: str
    actor: str
    args: tuple[tuple[str, Any], ...]
    lease: Lease | None
    """As the request left it."""
    wrote: str
    """The records that its event names: "lease", "todo", "lease todo", or none."""


class Todo(NamedTuple):
    name: str
    status: str = "open"
    """open, blocked, deferred, done or superseded."""
    reminds: str | None = None
    """A user's Todo is bound to this agent."""
    excludes: str | None = None
    requires: tuple[str, ...] = ()
    """The scopes that a claim's lease takes."""
    after: str | None = None
    """What it waits for: another Todo, or `A_DATE`."""
    direct: bool = False
    """Its lease requests skip the command line, and so the goal's lock."""
    claim: str | None = None
    note: tuple[str, str] | None = None
    """Who wrote it, and what."""
    evidence: str | None = None
    lease: Lease | None = None
    log: tuple[Receipt, ...] = ()

    @property
    def finished(self) -> bool:
        return self.status in ("done", "superseded")

    @property
    def version(self) -> int:
        return self.lease.version if self.lease else 0

    def live(self, now: int) -> Lease | None:
        """The lease, unless it was released or has expired. Expiry writes nothing."""
        lease = self.lease
        return lease if lease and not lease.released and now < lease.expires else None

    def last_held(self, agent: str) -> Proof | None:
        for receipt in reversed(self.log):
            if receipt.lease and receipt.lease.owner == agent:
                return receipt.lease.key, receipt.lease.version
        return None


class State(NamedTuple):
    todos: tuple[Todo, ...] = ()
    now: int = 0

    def todo(self, name: str) -> Todo | None:
        for todo in self.todos:
            if todo.name == name:
                return todo
        return None

    def begun(self) -> list[Todo]:
        """The Todos that someone has acted on, and that are not finished."""
        return [todo for todo in self.todos if todo.log and not todo.finished]

    def awaited(self, todo: Todo) -> str | None:
        """The status of what a Todo still waits for, if anything."""
        if todo.after is None:
            return None
        prerequisite = self.todo(todo.after)
        status = prerequisite.status if prerequisite else "open"
        return None if status == "done" else status


def show_lease(lease: Lease | None) -> dict[str, Any] | None:
    return None if lease is None else dict(zip(Lease._fields, lease, strict=True))


def show(state: State) -> dict[str, Any]:
    todos = {
        todo.name: {
            "status": todo.status,
            "after": todo.after,
            "claim": todo.claim,
            "note": None if todo.status == "superseded" else todo.note and ": ".join(todo.note),
            "evidence": todo.evidence,
            "lease": show_lease(todo.lease),
            "events": [receipt.wrote for receipt in todo.log if receipt.wrote],
        }
        for todo in state.todos
    }
    return {"todos": todos, "receipts": sum(len(todo.log) for todo in state.todos), "damage": []}


def other_than(agent: str) -> str:
    return AGENTS[1] if agent == AGENTS[0] else AGENTS[0]
