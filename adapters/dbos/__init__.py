"""DBOS Transact for Python: durable workflows in SQLite or PostgreSQL."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from aftercrash import Adapter, Target
from aftercrash.adapters.dbos.reader import read
from aftercrash.model.dbos.model import RECOVERIES
from aftercrash.model.dbos.timers import SECONDS

if TYPE_CHECKING:
    from packaging.version import Version


def _needs(release: Version) -> list[str]:
    """Old releases leave open the versions of libraries that have since broken them."""
    needs = []
    if release.major < 3:
        needs.append("sqlalchemy<2.1")
    if release.release < (1, 14):
        needs.append("opentelemetry-sdk==1.36.0")
    return needs


adapter = Adapter(
    driver=Path(__file__).with_name("driver.py"),
    read=read,
    target=Target("dbos", "dbos", pin="3.9.0", needs=_needs),
    options={"seconds": SECONDS, "recoveries": RECOVERIES},
    supplies=(
        "a workflow that waits for orders",
        "the timers of the queue pollers and of retries, which run when the trace says so",
        "the clock of sleeps and receives, and the notification that ends a waiting receive",
        "a private call to recover another executor, in the 3.x releases that have no public one",
    ),
)
