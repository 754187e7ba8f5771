"""A Turn's effects commit once and in order, whatever its host, its providers and its process do."""

from __future__ import annotations

from collections.abc import Sequence

from aftercrash import Action, Effort, Scenario, Start, Subject
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.settlement import reader as settlement_reader
from aftercrash.adapters.loopx.settlement.mutants import MUTANTS
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.settlement.model import Settlement
from aftercrash.model.loopx.settlement.state import BAD_READBACKS, MATERIAL, STOPS, State

RUN = Action("run", turn="turn 1")
RETRY = RUN.but(retry=True)
READBACKS = [RUN.but(readback=way) for way in BAD_READBACKS]


def after(name: str, then: Action, plain: Sequence[Action] = (), **trouble: str) -> Start:
    """A Turn that has met trouble, so that faults reach its recovery."""
    return Start(name, [RUN.but(**trouble)], depth=(0, 0, 1), faulted=[then], plain=plain)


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
        Start(
            depth=(0, 1, 2),
            plain=list(Settlement().actions(State())),
            faulted=[RUN.but(host=host) for host in (*MATERIAL, *STOPS) if host != "progress"],
        ),
        Start("an empty store, with rivals", depth=(0, 0, 0), faulted=[RUN], raced=True),
        after("a host that timed out", RETRY, host="timed out"),
        after("a failed criterion", RETRY, host="terminal", validator="asks for repair"),
        after("a writeback in doubt", RUN, host="terminal", writeback="times out"),
        after("a spend in doubt", RUN, READBACKS, spend="loses its reply"),
        after("a closeout in doubt", RUN, READBACKS, host="terminal", closeout="times out"),
        after("a scheduler that is pending", RUN, scheduler="pending"),
    ],
    effort={
        "quick": Effort(witnesses=45, faulted=1, races=4, traces=3, length=6, explore=8000, batch=12),
        "ci": Effort(witnesses=300, faulted=4, traces=12, length=8, explore=30_000, classes_from=1),
    },
    downtime=loopx.DOWNTIME,
    unsupported=unsupported,
    hold_at=["world/ledger.jsonl"],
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
