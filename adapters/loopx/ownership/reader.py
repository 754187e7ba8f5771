"""Reads Todos, leases and the commit log into the shape of the ownership model's view."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from aftercrash import Store
from aftercrash.adapters.loopx.common.authority import Authority, read_authority
from aftercrash.adapters.loopx.common.records import DISTANT_WAIT, lease_of
from aftercrash.model.loopx.ownership.state import A_DATE


def read(store: Store) -> dict[str, Any]:
    return view(read_authority(store), store.epoch)


def view(authority: Authority, epoch: int) -> dict[str, Any]:
    records = authority.head["todos"]
    names = {todo["todo_id"]: todo.get("title") or todo["text"] for todo in records}
    waits = {f"todo_done:{todo}": name for todo, name in names.items()} | {DISTANT_WAIT: A_DATE}
    leases = {lease["todo_id"]: lease for lease in authority.head["leases"]}
    work = [commit for commit in authority.commits[1:] if not commit.operation_id.startswith("todo-create")]
    targets = [event["targets"] for commit in work for event in commit.events]
    todos = {}
    for todo in records:
        # LoopX marks a superseded Todo only by this note.
        superseded = todo["status"] == "done" and todo.get("note") == "superseded"
        events = ([kind for kind in ("lease", "todo") if f"{kind}:{todo['todo_id']}" in t] for t in targets)
        todos[names[todo["todo_id"]]] = {
            "status": "superseded" if superseded else todo["status"],
            "after": waits.get(todo.get("resume_when"), todo.get("resume_when")),
            "claim": todo.get("claimed_by"),
            "note": None if superseded else todo.get("note"),
            "evidence": todo.get("evidence"),
            "lease": lease_of(leases.get(todo["todo_id"]), epoch),
            "events": [" ".join(kinds) for kinds in events if kinds],
        }
    return {"todos": todos, "receipts": len(work), "damage": list(dict.fromkeys(_damage(authority)))}


def _damage(authority: Authority) -> Iterator[str]:
    head, commits = authority.head, authority.commits[1:]
    if not authority.agrees:
        yield "the head is not where the log leads"
    if len({lease["todo_id"] for lease in head["leases"]}) != len(head["leases"]):
        yield "a Todo has two leases"
    if len({commit.operation_id for commit in commits}) != len(commits):
        yield "an operation was committed twice"
    digest = None
    for commit in commits:
        if [receipt["operation_id"] for receipt in commit.receipts] != [commit.operation_id]:
            yield "a commit lacks its one receipt"
        for event in commit.events:
            if digest not in (None, event["previous_projection_sha256"]):
                yield "an event doesn't follow from the one before"
            digest = event["next_projection_sha256"]
    canonical = json.dumps(head, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    if digest not in (None, hashlib.sha256(canonical.encode()).hexdigest()):
        yield "the head is not where the last event leads"
