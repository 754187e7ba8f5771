"""One Turn's effects commit once and in order, whatever its host, its providers and its process do."""

from __future__ import annotations

from aftercrash import Effort, Scenario, Start, Subject
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx import settlement_reader
from aftercrash.model.settlement import Settlement


def unsupported(subject: Subject) -> str | None:
    return "the Turn has a closeout only from 0.5.1" if subject.release.release < (0, 5, 1) else None


scenario = Scenario(
    "loopx.settlement",
    about="A Turn's writeback, spend and closeout commit once and in order",
    model=lambda subject: Settlement(subject.release.release),
    adapter=loopx.adapter(
        "settlement_driver.py",
        settlement_reader.read,
        supplies=[
            "the Turn's envelope, a scripted host, a scripted validator and a scripted scheduler",
            "writeback, spend and closeout providers that append to a ledger and never drop a repeat",
        ],
    ),
    faults=("crash", "lost-response", "pause"),
    starts=[Start(depth=(1, 2, 3))],
    effort={"quick": Effort(witnesses=150, faulted=6, races=2, traces=4, length=6, explore=6000)},
    downtime=loopx.DOWNTIME,
    unsupported=unsupported,
    hold_at=["*ledger.jsonl"],
    milestones=("M1", "M2"),
)
