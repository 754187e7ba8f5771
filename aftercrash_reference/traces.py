"""Traces: a lossy projection for people. Nothing in the store reads them."""

from __future__ import annotations

import json
from contextlib import suppress

from .run import Run


def span(run: Run, name: str, attempt: str, step: int) -> None:
    ids = {"run_id": run.id, "attempt_id": attempt, "step_id": step}
    with suppress(OSError), (run.folder / "traces.jsonl").open("a") as file:
        file.write(json.dumps({"name": name, "at": run.clock(), **ids}) + "\n")
