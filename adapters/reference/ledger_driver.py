"""Drives the completion ledger."""

from __future__ import annotations

import json
from unittest import mock

from aftercrash_reference.ledger import projection, reading, writing
from aftercrash_reference.records import Draft, commit
from aftercrash_reference.storage import Json

from .driving import Reply, RunDriver, verb
from .shapes import shown_record


def _draft(producer: str, id: str, type: str, text: str) -> Draft:
    return Draft(id=id, type=type, producer=producer, occurred_at=0, payload=json.loads(text))


class Driver(RunDriver):
    def prepare(self) -> None:
        """The history is from before the ban, so it can't come in by either write path."""
        with self.run.storage.locked():
            commit(self.run.storage, [_draft(*record) for record in self.ctx.options["history"]], {})

    @verb
    def write(self, records: list[list[str]]) -> Reply:
        [record] = records
        return {"diagnosed": [*writing.write_direct(self.run.storage, _draft(self.ctx.actor, *record))]}

    @verb
    def write_batch(self, records: list[list[str]]) -> Reply:
        drafts = [_draft(self.ctx.actor, *record) for record in records]
        return {"diagnosed": [*writing.append_batch(self.run.storage, drafts)]}

    def read_logical(self) -> Reply:
        records = map(reading.logical, reading.stored(self.run.storage))
        return {"records": [shown_record(record.model_dump()) for record in records]}

    def query(self, type: str, after: int) -> Reply:
        fetched: list[Json] = []
        fetch = self.run.storage.after

        def counting(sequence: int) -> list[Json]:
            fetched.extend(records := fetch(sequence))
            return records

        with mock.patch.object(self.run.storage, "after", counting):
            found = reading.query(self.run.storage, type, after)
        return {"records": [shown_record(record.model_dump()) for record in found], "examined": len(fetched)}

    def project(self) -> Reply:
        return {name: sorted(tasks) for name, tasks in projection.project(self.run.storage)._asdict().items()}
