"""Drives LoopX's authority stores through their own interface, beneath every Todo and lease rule.

Each worker has a Node process of its own, so that rivals meet at the store's locks and nowhere earlier.
"""

from __future__ import annotations

import json
import subprocess
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from ..common import bridge, goal, session
from ..common.session import Reply

if TYPE_CHECKING:
    from aftercrash import Context

NODE = "its Node process"

CANNOT_WRITE = (
    "provider_read_unavailable",
    "provider_write_unavailable",
    "provider_connection_unavailable",
    "provider_transaction_failed",
)
"""The reasons for which a sound store may answer "failed" to a sound commit."""


def first_cursor(backend: str) -> int:
    """The cursor of the model's revision 0. File and SQLite start a new checkpoint after 64 commits."""
    return 2 if backend == "postgresql" else 63


class Driver:
    @staticmethod
    def preload(ctx: Context) -> None:
        session.preload(ctx)

    @staticmethod
    def setup(ctx: Context) -> None:
        goal.seed(ctx)
        driver = Driver(ctx)
        revision = driver._call("loadAuthority")["provider_revision"]
        for cursor in range(2, first_cursor(ctx.backend) + 1):
            revision = driver._commit(f"earlier {cursor}", revision, "created")["provider_revision"]
        driver.close()

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._first = ctx, first_cursor(ctx.backend)
        script, sources = Path(__file__).with_name("store.mjs"), files("loopx") / "control_plane"
        with ctx.fixture(NODE):
            self._node = subprocess.Popen(
                ["node", "--no-warnings", script, str(sources), ctx.store / "runtime", goal.GOAL],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )

    def update(self, operation: str, expected: int, status: str) -> Reply:
        # Revisions are opaque, so a worker learns one as it would in production: by reading.
        page = self._call("scanCommitted", str(self._first + expected - 1), 1)
        if page["status"] != "page":
            return _trouble(page)
        result = self._commit(operation, page["transactions"][0]["provider_revision"], status)
        if result["status"] == "applied":
            return {"revision": self._revision(result)}
        if result["status"] == "conflict":
            return {"error": "conflict", "detail": result["conflict_kind"]}
        if result["status"] == "failed" and result["reason_code"] in CANNOT_WRITE:
            return {"error": "failed", "detail": f"{result['reason_code']}: {result['reason']}"}
        return _trouble(result)

    def read(self) -> Reply:
        result = self._call("loadAuthority")
        if result["status"] != "loaded":
            return _trouble(result)
        return {"revision": self._revision(result), "status": result["head"]["status"]}

    def receipt(self, operation: str) -> Reply:
        result = self._call("readReceipt", operation)
        if result["status"] == "found" and result["receipts"] == [{"for": operation}]:
            return {"revision": self._revision(result)}
        return {"revision": None} if result["status"] == "missing" else _trouble(result)

    def catch_up(self, after: int, page: int) -> Reply:
        events = []
        result: Reply = {"next_cursor": str(self._first + after), "has_more": True}
        while result["has_more"]:
            result = self._call("scanCommitted", result["next_cursor"], page)
            if result["status"] != "page":
                return _trouble(result)
            for commit in result["transactions"]:
                events += [event | {"sequence": self._revision(commit)} for event in commit["events"]]
        return {"events": events}

    def close(self) -> None:
        self._node.communicate()

    def _revision(self, result: Reply) -> int:
        return int(result["cursor"]) - self._first

    def _commit(self, operation: str, revision: str, status: str) -> Reply:
        commit = {
            "expected_provider_revision": revision,
            "operation_id": operation,
            "events": [{"id": operation, "type": status}],
            "receipts": [{"for": operation}],
            # LoopX tells a retry by its body alone, and the model's update includes what it was based on.
            "next_projection": {"goal_id": goal.GOAL, "status": status, "based_on": revision},
        }
        return self._call("commitAuthority", commit)

    def _call(self, method: str, *args: object) -> Reply:
        assert self._node.stdin and self._node.stdout
        with bridge.watched(self._ctx), self._ctx.fixture(NODE):
            self._node.stdin.write(json.dumps([method, *args]).encode() + b"\n")
            self._node.stdin.flush()
            if not (line := self._node.stdout.readline()):
                raise EOFError(f"it ended with status {self._node.wait()}")
            result: Reply = json.loads(line)
            if "broken" in result:
                raise RuntimeError(result["broken"])
        return result


def _trouble(result: Reply) -> Reply:
    """An unknown outcome passes only beside a fault or a rival, which is all that excuses a lock time-out."""
    code = result.get("reason_code", result["status"])
    excusable = result["status"] in ("ambiguous", "unavailable") or code == "provider_lock_timeout"
    return {"error": code, "detail": result.get("reason", "")} | ({"unknown": True} if excusable else {})
