"""Reads a goal's authority store on any backend, without LoopX."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

from aftercrash import Store
from aftercrash.adapters.loopx.common.goal import TENANT

_POSTGRESQL = f"""
SELECT set_config('loopx.tenant_id', '{TENANT}', true);
SET LOCAL search_path = loopx_control_plane;
SELECT head, cursor, (SELECT projection FROM authority_commits ORDER BY cursor DESC LIMIT 1), (
    SELECT coalesce(json_agg(json_build_array(
        c.cursor,
        c.operation_id,
        ARRAY(SELECT event FROM authority_events WHERE cursor = c.cursor ORDER BY event_index),
        ARRAY(SELECT receipt FROM authority_receipts WHERE cursor = c.cursor ORDER BY receipt_index)
    ) ORDER BY c.cursor), '[]') FROM authority_commits c
) FROM authority_heads
"""


class Commit(NamedTuple):
    cursor: int
    operation_id: str
    events: list[dict[str, Any]]
    receipts: list[dict[str, Any]]


class Authority(NamedTuple):
    head: dict[str, Any]
    """Holds "todos" and "leases"."""
    cursor: int
    commits: list[Commit]
    """The log, oldest first. The first is the seed."""
    logged: Any
    """The state that the log leads to."""

    @property
    def agrees(self) -> bool:
        """Whether the head is the last commit of a log without gaps."""
        whole = [commit.cursor for commit in self.commits] == list(range(1, self.cursor + 1))
        return whole and self.head == self.logged


def read_authority(store: Store) -> Authority:
    return {"file": _file, "sqlite": _sqlite, "postgresql": _postgresql}[store.backend](store)


def _file(store: Store) -> Authority:
    with open(_only(store, "file-v0", ".json"), "rb") as file:
        document = json.load(file)
    commits, state = [], None
    for row in document["committed"]:
        commits.append(Commit(int(row["cursor"]), row["operation_id"], row["events"], row["receipts"]))
        # Early releases keep the whole state in every commit.
        kept = row.get("state", row)
        state = kept["projection"] if "projection" in kept else _apply(state, kept["delta"])
    return Authority(document["head"], int(document["cursor"]), commits, state)


def _sqlite(store: Store) -> Authority:
    with store.sqlite(_only(store, "sqlite-v0", ".sqlite")) as database:
        head, cursor = database.execute("SELECT projection, cursor FROM head").fetchone()
        start, kept = database.execute("SELECT max(cursor), projection FROM checkpoints").fetchone()
        rows = database.execute(
            "SELECT cursor, operation_id, events, receipts, delta FROM commits ORDER BY cursor"
        ).fetchall()
    commits, state = [], json.loads(kept)
    for at, operation_id, events, receipts, delta in rows:
        commits.append(Commit(at, operation_id, json.loads(events), json.loads(receipts)))
        if at > start:
            state = _apply(state, json.loads(delta))
    return Authority(json.loads(head), cursor, commits, state)


def _postgresql(store: Store) -> Authority:
    with store.postgres() as database:
        ((head, cursor, logged, rows),) = database.execute(_POSTGRESQL).set_result(-1).fetchall()
    return Authority(head, cursor, [Commit(*row) for row in rows], logged)


def _only(store: Store, folder: str, suffix: str) -> str:
    path = f"{store.path}/runtime/authority/{folder}"
    (name,) = (name for name in os.listdir(path) if name.startswith("authority-") and name.endswith(suffix))
    return f"{path}/{name}"


def _apply(state: Any, delta: dict[str, Any]) -> Any:
    for change in delta["operations"]:
        *parents, last = change["path"]
        holder = state
        for key in parents:
            holder = holder[key]
        if change["op"] == "set":
            holder[last] = change["value"]
        elif change["op"] == "remove":
            del holder[last]
        else:
            holder[last][change["index"] : change["index"] + change["remove"]] = change["insert"]
    return state
