"""Reads DBOS's system tables, whose columns differ from release to release."""

from __future__ import annotations

import base64
import io
import json
import pickle
from collections import defaultdict
from typing import Any, NoReturn

from aftercrash import Store

Row = dict[str, Any]
TABLES = (
    "workflow_status",
    "workflow_output",
    "operation_outputs",
    "notifications",
    "streams",
    "workflow_events",
)


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"the store holds a {module}.{name} where plain data was written")


def decode(text: str | None) -> Any:
    """Early releases store JSON, and later ones a pickle."""
    if text is None:
        return None
    return _DataOnly(io.BytesIO(base64.b64decode(text))).load() if text.startswith("gA") else json.loads(text)


def _tables(store: Store) -> dict[str, list[Row]]:
    sqlite = store.backend == "sqlite"
    listing = (
        "SELECT name FROM sqlite_master"
        if sqlite
        else "SELECT tablename FROM pg_tables WHERE schemaname = 'dbos'"
    )
    tables: dict[str, list[Row]] = defaultdict(list)
    with store.sqlite("dbos.sqlite") if sqlite else store.postgres() as database:
        for table in {name for (name,) in database.execute(listing)}.intersection(TABLES):
            cursor = database.execute(f"SELECT * FROM {'' if sqlite else 'dbos.'}{table}")
            columns = [column[0] for column in cursor.description or ()]
            tables[table] = [dict(zip(columns, row, strict=True)) for row in cursor]
    with store.sqlite("application.sqlite") if sqlite else store.postgres() as database:
        rows = database.execute("SELECT workflow, entry FROM ledger ORDER BY entry")
        tables["ledger"] = [{"workflow_uuid": workflow, "entry": entry} for workflow, entry in rows]
    return tables


def _workflow(status: Row, tables: dict[str, list[Row]], now: float) -> Row:
    def rows(table: str, column: str = "workflow_uuid") -> list[Row]:
        return [row for row in tables[table] if row[column] == status["workflow_uuid"]]

    steps = [
        "failed" if row["error"] else decode(row["output"])
        for row in sorted(rows("operation_outputs"), key=lambda row: row["function_id"])
        # Later releases also record each failed try of a retried step.
        if row["function_name"] == "step" or (row["function_name"] == "retried step" and not row["error"])
    ]
    ends = [
        decode(row["output"]) for row in rows("operation_outputs") if row["function_name"] == "DBOS.sleep"
    ]
    messages = rows("notifications", "destination_uuid")
    return {
        "status": status["status"],
        "in the queue": status["queue_name"] == "jobs" and status["status"] in ("ENQUEUED", "PENDING"),
        "steps": steps,
        "result": decode((rows("workflow_output") or [status])[0].get("output")),
        "inbox": sorted(decode(row["message"]) for row in messages if not row.get("consumed")),
        "stream": [decode(row["value"]) for row in sorted(rows("streams"), key=lambda row: row["offset"])],
        "event": next((decode(row["value"]) for row in rows("workflow_events")), None),
        "rows": [row["entry"] for row in rows("ledger")],
        "timer": round(max([now, *ends]) - now),
    }


def read(store: Store) -> Any:
    tables = _tables(store)
    flows = {
        row["workflow_uuid"]: _workflow(row, tables, store.now)
        for row in tables["workflow_status"]
        if row["name"].endswith("program")
    }
    ledger = store.world / "effects"
    return {"workflows": flows, "effects": sorted(ledger.read_text().splitlines()) if ledger.exists() else []}
