"""Both write paths, and the boundary that they share."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic import ValidationError

from ..records import Draft, Refused, already_stored, commit
from ..storage import Json, Storage
from .payloads import ENFORCED, GATES, REGISTRY
from .reading import unwrap


def write_direct(storage: Storage, draft: Draft) -> dict[str, str]:
    """Returns the diagnostics, by record id."""
    diagnostics = validate_for_write(draft)
    _admit(storage, [draft])
    return diagnostics


def append_batch(storage: Storage, drafts: Sequence[Draft]) -> dict[str, str]:
    diagnostics: dict[str, str] = {}
    for draft in drafts:
        diagnostics |= validate_for_write(draft)
    _admit(storage, drafts)
    return diagnostics


def validate_for_write(draft: Draft) -> dict[str, str]:
    _refuse_wrapped_completion(draft)
    return _check_payload(draft)


def _refuse_wrapped_completion(draft: Draft) -> None:
    if (inner := unwrap(draft)) and inner[0] in GATES:
        raise Refused("wrapped_completion", f"write {inner[0]} under its own type, so that it meets its gate")


def _check_payload(draft: Draft) -> dict[str, str]:
    try:
        if schema := REGISTRY.get(draft.type):
            schema.model_validate(draft.payload)
    except ValidationError as error:
        if draft.type in ENFORCED:
            raise Refused("invalid_payload", str(error)) from error
        return {draft.id: str(error)}
    return {}


def _admit(storage: Storage, drafts: Sequence[Draft]) -> None:
    with storage.locked():
        if already_stored(storage, drafts):
            return
        facts: dict[str, Json | None] = {}
        for draft in drafts:
            task = draft.payload.get("task_id")
            if draft.type in GATES:
                basis = f"fact/{GATES[draft.type]}/{task}"
                if basis not in facts and not storage.get(basis):
                    raise Refused("gate", f"{draft.type} needs a {GATES[draft.type]} for {task}")
            if draft.type in GATES.values():
                facts[f"fact/{draft.type}/{task}"] = {"id": draft.id}
        commit(storage, drafts, facts)
