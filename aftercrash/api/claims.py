"""What a scenario's report is asked to support or refute."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Evidence = Literal["rules", "safety", "progress", "compare", "mutants"]


@dataclass(frozen=True)
class Claim:
    """A statement about the system, for which the rules that name it are evidence."""

    name: str
    about: str = ""
    evidence: Evidence = "rules"
    """Where it gets its evidence.

    "rules": from the rules that name it.
    "progress": from those, from `Model.eventually`, and from calls and recoveries that must end.
    "safety": from those rules, and from every property that has no other claim.
    "compare", "mutants": from that command alone.
    """


@dataclass(frozen=True)
class Milestone:
    """A goal for which whole runs of the scenarios that name it are evidence."""

    name: str
    about: str = ""
    needs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The backends of each scenario that it rests on. It is partial until a report holds them all."""
    refuted_by: str = ""
    """The claim whose findings count against it, if not every finding does."""


def claim_of(claims: Sequence[Claim], progress: bool = False) -> str:
    """The claim of a property that names none, or "" if no claim takes it in."""
    names = {claim.evidence: claim.name for claim in claims}
    if progress and "progress" in names:
        return names["progress"]
    return names.get("safety", "")
