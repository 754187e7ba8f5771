"""The state and event contracts, on LoopX's own authority stores."""

from aftercrash import Scenario, Subject
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.journal.mutants import MUTANTS
from aftercrash.adapters.loopx.journal.reader import read
from aftercrash.api.scenario import BACKENDS
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.journal import Journal


def model(subject: Subject) -> Journal:
    # LoopX's docs/reference/authority-operation-replay.md ends the refusal of a repeat, but not on PostgreSQL.
    replays = subject.backend != "postgresql" and subject.release.release >= (1, 2, 2)
    return Journal(repeat="replayed" if replays else "refused", unseen_revisions=False)


scenario = Scenario(
    "loopx.journal",
    model,
    loopx.adapter(
        "journal",
        read,
        [
            *loopx.SEEDED_GOAL,
            "a caller of the store's own interface, whose lock waits time out ten times sooner",
        ],
    ),
    about="An authority store commits state, events and receipts by compare-and-swap, and scans them in order.",
    backends=BACKENDS,
    faults=("crash", "lost-response", "pause", "io-error", "power-loss"),
    calls={"quick": 800, "ci": 3000},
    downtime=loopx.DOWNTIME,
    unsupported=loopx.unsupported,
    not_qualified={
        "an outbox and retention": "the stores' interface offers neither",
        "an event's producer, time and schema version": "the stores keep events as opaque objects",
        "checkpoints, artifacts and traces": "the stores have no such objects",
    },
    mutants=MUTANTS,
    claims=CLAIMS,
)
