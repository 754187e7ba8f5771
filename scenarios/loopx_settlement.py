"""A Turn's effects commit once and in order, whatever its host, its providers and its process do."""

from __future__ import annotations

from aftercrash import Action, Scenario, Start, Subject
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.settlement import reader as settlement_reader
from aftercrash.adapters.loopx.settlement.mutants import MUTANTS
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.settlement.model import Settlement

RUN = Action("run", turn="turn 1")


def after(name: str, **trouble: str) -> Start:
    """A Turn that has met trouble, so that faults reach its recovery."""
    return Start(name, [RUN.but(**trouble)])


def unsupported(subject: Subject) -> str | None:
    return "the driver needs the callbacks of 0.5.1" if subject.release.release < (0, 5, 1) else None


scenario = Scenario(
    "loopx.settlement",
    about="A Turn's writeback, spend and closeout commit once and in order",
    model=lambda subject: Settlement(subject.release.release),
    adapter=loopx.adapter(
        "settlement",
        settlement_reader.read,
        supplies=[
            "the Turn's envelope, and a scripted host, validator and scheduler",
            "writeback, spend and closeout providers that append to a ledger and never drop a repeat",
        ],
        scratch=(*loopx.SCRATCH, ".*.json.*"),
        random_names=(r"(?<=\.json\.)\w{8}$",),
    ),
    faults=("crash", "lost-response", "pause"),
    starts=[
        Start(),
        after("a host that timed out", host="timed out"),
        after("a failed criterion", host="terminal", validator="asks for repair"),
        after("a writeback in doubt", host="terminal", writeback="times out"),
        after("a spend in doubt", spend="loses its reply"),
        after("a closeout in doubt", host="terminal", closeout="times out"),
        after("a scheduler that is pending", scheduler="pending"),
    ],
    calls={"quick": 500, "ci": 1800},
    downtime=loopx.DOWNTIME,
    unsupported=unsupported,
    not_qualified={
        "compile-time checks of LoopX's types": "they are upstream's own, and leave nothing to run",
        "SQLite and PostgreSQL": "the journal is always files, and the providers here are fixtures",
        "power loss": "LoopX makes no such promise for a Turn",
        "leases, observers of drift and withdrawn inputs": "they lie outside this boundary; see loopx.turn",
    },
    claims=CLAIMS,
    milestones=("M1", "M2"),
    mutants=MUTANTS,
)
