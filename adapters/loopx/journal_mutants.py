"""Faults to plant in the authority stores of LoopX 2.1.1, which show that `loopx.journal` can fail."""

from aftercrash import Mutant
from aftercrash.finding import KEPT
from aftercrash.model.events import CATCH_UP
from aftercrash.model.journal import DEFINITE
from aftercrash.model.run_state import ONE_WINS

FILE, SQLITE, POSTGRESQL = (
    f"control_plane/coordination/{backend}_authority_store.ts" for backend in ("file", "sqlite", "postgresql")
)
SCAN = "control_plane/coordination/authority_journal_scan.ts"
LOST_COMMIT = 'status: "ambiguous",\n          reason_code: "commit_outcome_unknown"'

MUTANTS = (
    Mutant(
        "SQLite does not compare revisions",
        [(SQLITE, "!conflict && revision !== normalized.expected_provider_revision", "false")],
        ONE_WINS.name,
        ["sqlite"],
        ["lost-response"],
    ),
    Mutant(
        "a scan never has more",
        [(SCAN, "has_more: rows.length > this.limit", "has_more: false")],
        CATCH_UP.name,
        faults=["lost-response"],
    ),
    Mutant(
        "File does not sync its folder",
        [(FILE, "await syncAuthorityDirectory(directory);", "")],
        KEPT.name,
        ["file"],
        ["power-loss"],
    ),
    Mutant(
        "PostgreSQL calls a lost COMMIT failed",
        [
            (
                POSTGRESQL,
                LOST_COMMIT,
                LOST_COMMIT.replace("ambiguous", "failed").replace(
                    "commit_outcome_unknown", "provider_transaction_failed"
                ),
            )
        ],
        DEFINITE.name,
        ["postgresql"],
        ["lost-response"],
    ),
)
