"""The registry: each known type, and the shape of its payload."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel

TOUCHED = "NodeTouched"
VERIFIED = "VerificationPassed"
RUN_COMPLETED = "TaskRunCompleted"
FIX_COMPLETED = "FixCompleted"
TASK_CLOSED = "TaskNodeClosed"
FINDING_RESOLVED = "FindingResolved"
DEPENDENCY = "DependencyAdded"
NOTE = "NoteAdded"


class AboutTask(BaseModel, strict=True):
    task_id: str


class RunCompleted(AboutTask):
    outcome: Literal["success", "failure"]


class Dependency(AboutTask):
    depends_on: str


ENFORCED: dict[str, type[AboutTask]] = {
    VERIFIED: AboutTask,
    RUN_COMPLETED: RunCompleted,
    FIX_COMPLETED: AboutTask,
    TASK_CLOSED: AboutTask,
    FINDING_RESOLVED: AboutTask,
    DEPENDENCY: Dependency,
}
SHADOW: dict[str, type[AboutTask]] = {NOTE: AboutTask}
"""A bad payload of these types is stored, with a diagnostic."""
REGISTRY = ENFORCED | SHADOW

GATES = {
    RUN_COMPLETED: VERIFIED,
    FIX_COMPLETED: VERIFIED,
    TASK_CLOSED: RUN_COMPLETED,
    FINDING_RESOLVED: FIX_COMPLETED,
}
"""Each completion, and the fact about its task that must have been admitted before it."""
