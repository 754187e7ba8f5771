"""The parts of LoopX's JSON that both a driver and a reader must understand."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Any

DISTANT_WAIT = "resume_at:2099-01-01T00:00:00Z"


def lease_of(record: dict[str, Any] | None, epoch: int) -> dict[str, Any] | None:
    """A lease in the model's terms. Its expiry counts from the start of the trace."""
    if record is None:
        return None
    return {
        "owner": record["owner"],
        "key": record["idempotency_key"],
        "version": record["version"],
        "epoch": record["lease_epoch"],
        "expires": int(datetime.fromisoformat(record["expires_at"]).timestamp()) - epoch,
        "scopes": record["write_scopes"],
        "released": {"active": False, "released": True}.get(record["status"], record["status"]),
    }


def title(todo: dict[str, Any]) -> str:
    """A Todo's text, less its priority. That is its name in a model."""
    return re.sub(r"^\[P\d\] ", "", todo["text"])
