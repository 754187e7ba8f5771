"""Drives a run's state."""

from __future__ import annotations

from aftercrash_reference.records import Draft

from .driving import Reply, RunDriver, verb


class Driver(RunDriver):
    @verb
    def update(self, operation: str, expected: int, status: str) -> Reply:
        event = Draft(
            id=operation, type="run.changed", producer="worker", occurred_at=0, payload={"from": expected}
        )
        return {"revision": self.run.update(event, {"status": status}, expected)}

    def read(self) -> Reply:
        revision, state = self.run.read()
        return {"revision": revision, "status": state["status"]}

    def receipt(self, operation: str) -> Reply:
        return {"revision": self.run.receipt(operation)}
