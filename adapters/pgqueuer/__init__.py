"""PgQueuer: a job queue in PostgreSQL."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from aftercrash import Adapter, Store, Target
from aftercrash.model.pgqueuer import BATCH, CAP, CAPPED, DELAY, HOLDS, LIMITS, PAST, TIMEOUT

# Releases before 1.0 have no column for attempts.
QUEUE = """
SELECT convert_from(payload, 'utf8'), status::text, left(queue_manager_id::text, 1),
       extract(epoch FROM heartbeat), extract(epoch FROM execute_after), (to_jsonb(job)->>'attempts')::int
FROM pgqueuer job ORDER BY 1
"""
ENDED = "SELECT status::text FROM pgqueuer_log WHERE status::text NOT IN ('queued', 'picked', 'failed') ORDER BY 1"


def read(store: Store) -> Any:
    with store.postgres() as database:
        rows, ended = database.execute(QUEUE).fetchall(), database.execute(ENDED).fetchall()
    queue = []
    for name, status, holder, heartbeat, after, attempts in rows:
        deadline = {"picked": heartbeat + TIMEOUT, "queued": after}.get(status, 0)
        due = max(PAST, round(deadline - store.now))
        queue.append({"job": name, "status": status, "holder": holder, "due": due, "retried": bool(attempts)})
    return {"queue": queue, "ended": [status for (status,) in ended]}


adapter = Adapter(
    driver=Path(__file__).with_name("driver.py"),
    read=read,
    target=Target("pgqueuer", "pgqueuer", pin="1.6.0", needs=lambda release: ["asyncpg>=0.30"]),
    database_clock=True,
    options={
        "timeout": TIMEOUT,
        "delay": DELAY,
        "batch": BATCH,
        "limits": LIMITS,
        "holds": HOLDS,
        "caps": {CAPPED: CAP},
    },
    supplies=(
        "job handlers that wait for orders",
        "the moments at which a worker's polls reach the database, and its event loop's timers",
        "a new QueueManager after a connection breaks, and no check of the schema at its start",
    ),
)
