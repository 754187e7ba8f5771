"""Which tasks have finished, which are closed, and which still wait for another."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError

from ..storage import Storage
from .payloads import DEPENDENCY, RUN_COMPLETED, TASK_CLOSED, AboutTask, Dependency, RunCompleted
from .reading import by_logical_type, by_stored_type, stored


class Tasks(NamedTuple):
    finished: set[str]
    closed: set[str]
    blocked: set[str]


def project(storage: Storage) -> Tasks:
    records = stored(storage)
    # A completion counts only as stored, since a wrapped one never met its gate.
    runs = [RunCompleted.model_validate(run.payload) for run in by_stored_type(records, RUN_COMPLETED)]
    finished = {run.task_id for run in runs if run.outcome == "success"}
    closed = {AboutTask.model_validate(c.payload).task_id for c in by_stored_type(records, TASK_CLOSED)}
    blocked = set()
    for record in by_logical_type(records, DEPENDENCY):
        # No schema has checked a wrapped payload, and one that names no edge blocks nothing.
        with suppress(ValidationError):
            edge = Dependency.model_validate(record.payload)
            if edge.depends_on not in finished:
                blocked.add(edge.task_id)
    return Tasks(finished, closed, blocked)
