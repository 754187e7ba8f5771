"""Reads the claims of a report of 0.1.0, whose results did not declare them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from aftercrash.api.claims import Claim, Evidence, Milestone

EVIDENCE: dict[int, Evidence] = {2: "safety", 3: "progress", 4: "compare", 5: "mutants"}
"""Every such report lists the same claims in the same order, so a claim's place tells its kind."""
LACKING = "no evidence from "


def claim(place: int, name: str, about: str) -> Claim:
    return Claim(name, about, EVIDENCE.get(place, "rules"))


def milestone(place: int, name: str, about: str, limits: Sequence[str], first_claim: str) -> Milestone:
    """Its first limit names the runs that it rests on, besides those that the report holds."""
    needs = {}
    if limits and limits[0].startswith(LACKING):
        for part in limits[0].removeprefix(LACKING).split("; "):
            scenario, _, backends = part.rpartition(" on ")
            needs[scenario] = backends.split(", ")
    # Only findings under the first claim counted against the first milestone.
    return Milestone(name, about, needs, refuted_by=first_claim if place == 0 else "")


def depths(starts: Iterable[tuple[str, int, int]]) -> str:
    """What a report with no tiers says of its coverage, from each start's complete and planned depth."""
    groups: dict[str, list[str]] = {}
    for start, complete, planned in starts:
        text = f"complete to depth {complete}" if complete else "no depth complete"
        if complete < planned:
            text += f" of {planned}"
        if planned:
            groups.setdefault(text, []).append(start)
    listed = "; ".join(f"{text} from {', '.join(names)}" for text, names in groups.items())
    return f"exhaustive: {listed or 'none in this profile'}"
