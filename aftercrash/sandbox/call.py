"""One request to the driver: the points that it has passed, and its answer."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from aftercrash.api.contract import Action
from aftercrash.traces.trace import Point


class Call:
    def __init__(self, request: Action, pid: int, memo: dict[str, Any]) -> None:
        self.request, self.pid, self.memo = request, pid, memo
        self.answer: dict[str, Any] | None = None
        """Holds "reply", or "raised" with a "message"."""
        self.has_begun = False
        self.answered_at = 0.0
        self.last_change = ""
        self.full_file = ""
        """A file whose next write finds the disk full."""
        self._passed: Counter[tuple[str, str]] = Counter()

    def next_point(self, kind: str, path: str) -> Point:
        self._passed[kind, path] += 1
        return Point(kind, path, self._passed[kind, path])

    def is_first_at(self, pattern: re.Pattern[str], point: Point) -> bool:
        """Whether its latest point is its first at any path that fits a pattern. Opening one does not count."""
        fitting = sum(
            count for (kind, path), count in self._passed.items() if kind != "open" and pattern.match(path)
        )
        return fitting == 1 and point.kind != "open" and bool(pattern.match(point.path))

    @property
    def raised(self) -> str:
        """The name of its exception's class, if it raised."""
        return str((self.answer or {}).get("raised", ""))

    @property
    def is_slip(self) -> bool:
        """Whether the exception is the adapter's own mistake."""
        return bool((self.answer or {}).get("slip"))

    @property
    def traceback(self) -> str:
        assert self.answer
        return str(self.answer.get("traceback", self.answer["message"]))

    @property
    def reply(self) -> Any:
        """What it returned, or its exception in the form of a refusal."""
        assert self.answer
        if self.raised:
            return {"error": f"raised {self.raised}", "detail": self.answer["message"]}
        return self.answer["reply"]
