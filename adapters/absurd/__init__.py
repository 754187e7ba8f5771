"""Absurd: durable tasks in PostgreSQL."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from aftercrash import Adapter, Store, Target
from aftercrash.model.absurd.model import LEASE, SLEEP, TIMEOUT
from aftercrash.model.absurd.state import ATTEMPTS

TASKS = """
SELECT task.params->>'task', task.state, run.attempt, task.completed_payload,
       extract(epoch FROM CASE WHEN run.state = 'running' THEN run.claim_expires_at
                               WHEN run.state IN ('pending', 'sleeping') THEN run.available_at END),
       ARRAY(SELECT state #>> '{}' FROM absurd.c_default
             WHERE task_id = task.task_id AND checkpoint_name LIKE 'step%' ORDER BY checkpoint_name)
FROM absurd.t_default task JOIN absurd.r_default run
  ON run.task_id = task.task_id
 AND (run.run_id = task.last_attempt_run OR run.state IN ('pending', 'sleeping', 'running'))
ORDER BY 1, 3
"""


def read(store: Store) -> Any:
    """Each live run is listed, so a task with two of them shows twice."""
    with store.postgres() as database:
        rows = database.execute(TASKS).fetchall()
        events = database.execute(
            "SELECT event_name, payload FROM absurd.e_default WHERE payload IS NOT NULL"
        )
        emitted = dict(events.fetchall())
    tasks = [
        {
            "task": name,
            "status": "waiting" if status in ("pending", "sleeping") else status,
            "attempt": attempt,
            "timer": max(0, round(float(deadline or 0) - store.now)),
            "steps": steps,
            "result": result or [],
        }
        for name, status, attempt, result, deadline, steps in rows
    ]
    ledger = store.world / "effects"
    effects = sorted(ledger.read_text().splitlines()) if ledger.exists() else []
    return {"tasks": tasks, "events": emitted, "effects": effects}


adapter = Adapter(
    driver=Path(__file__).with_name("driver.py"),
    read=read,
    target=Target(
        "absurd-sdk",
        "absurd_sdk",
        pin="0.5.1",
        needs=lambda release: ["psycopg[binary]", f"absurdctl=={release.base_version}"],
    ),
    database_clock=True,
    options={"lease": LEASE, "timeout": TIMEOUT, "sleep": SLEEP, "attempts": ATTEMPTS},
    supplies=(
        "a task handler that waits for orders",
        "the clock that the SDK imports",
        "a new connection after one breaks",
    ),
)
