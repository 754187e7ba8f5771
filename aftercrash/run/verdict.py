"""The five verdicts, and the one rule that chooses among them."""

from __future__ import annotations

from collections.abc import Iterable, Sized
from typing import Literal

Verdict = Literal["violation", "error", "inconclusive", "known", "pass"]
EXIT: dict[Verdict, int] = {"violation": 1, "error": 2, "inconclusive": 3, "known": 0, "pass": 0}
"""Exit codes, with the verdict that outranks the others first."""


def verdict_of(violations: Sized, errors: Sized, gaps: Sized, findings: Sized) -> Verdict:
    """`findings` holds those that are violations, and those that are not."""
    if violations:
        return "violation"
    if errors:
        return "error"
    if gaps:
        return "inconclusive"
    return "known" if findings else "pass"


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=list(EXIT).index, default="inconclusive")
