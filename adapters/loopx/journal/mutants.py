"""Faults to plant in the authority stores of LoopX 2.1.1, which show that `loopx.journal` can fail."""

from aftercrash.adapters.loopx import mutant
from aftercrash.model.loopx.journal import DEFINITE
from aftercrash.model.runstore.events import CATCH_UP
from aftercrash.model.runstore.state import ONE_WINS
from aftercrash.traces.failure import KEPT

FILE, SQLITE, POSTGRESQL = (
    f"control_plane/coordination/{backend}_authority_store.ts" for backend in ("file", "sqlite", "postgresql")
)
SCAN = "control_plane/coordination/authority_journal_scan.ts"

MUTANTS = (
    mutant(
        "SQLite does not compare revisions",
        ONE_WINS,
        SQLITE,
        "!conflict && revision !== normalized.expected_provider_revision",
        "false",
        "sqlite",
        faults=["lost-response"],
    ),
    mutant(
        "a scan never has more",
        CATCH_UP,
        SCAN,
        "has_more: rows.length > this.limit",
        "has_more: false",
        faults=["lost-response"],
    ),
    mutant(
        "File does not sync its folder",
        KEPT,
        FILE,
        "await syncAuthorityDirectory(directory);",
        "",
        "file",
        faults=["power-loss"],
    ),
    mutant(
        "PostgreSQL calls a lost COMMIT failed",
        DEFINITE,
        POSTGRESQL,
        'status: "ambiguous",\n          reason_code: "commit_outcome_unknown"',
        'status: "failed",\n          reason_code: "provider_transaction_failed"',
        "postgresql",
        faults=["lost-response"],
    ),
)
