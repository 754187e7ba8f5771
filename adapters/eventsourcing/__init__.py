"""The eventsourcing library: an event store in SQLite or PostgreSQL."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from aftercrash import Adapter, Store, Target


def _events(store: Store, application: str) -> list[tuple[int, dict[str, Any]]]:
    """An application's events in the order of its log, each with its version."""
    select = "SELECT originator_version, state FROM"
    if store.backend == "sqlite":
        with store.sqlite(f"{application}.sqlite") as file:
            rows = file.execute(f"{select} stored_events ORDER BY rowid").fetchall()
    else:
        with store.postgres() as database:
            rows = database.execute(f"{select} {application}_events ORDER BY notification_id").fetchall()
    return [(version, json.loads(state)) for version, state in rows]


def read(store: Store) -> Any:
    runs, log, copies = (_events(store, application) for application in ("runs", "log", "copies"))
    return {
        "run": {"revision": len(runs) - 1, "status": runs[-1][1]["status"]},
        "log": {
            "state": {event["producer"]: version for version, event in log if "producer" in event},
            "events": [event["entry"] for _, event in log if "entry" in event],
            "consumed": [event["entry"]["id"] for _, event in copies],
        },
    }


adapter = Adapter(
    driver=Path(__file__).with_name("driver.py"),
    read=read,
    target=Target(
        "eventsourcing", "eventsourcing", pin="9.5.6", needs=lambda release: ["psycopg[binary,pool]"]
    ),
    supplies=("a small application with an aggregate, a log and a follower",),
)
