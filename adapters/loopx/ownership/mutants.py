"""Semantic faults to plant in LoopX 2.1.1, which show that `loopx.ownership` can fail."""

from __future__ import annotations

from aftercrash.adapters.loopx import mutant
from aftercrash.model.loopx.ownership import rules as R
from aftercrash.traces.failure import READABLE, SERIAL, WHOLE

_ACQUIRE = "control_plane/work_items/task_lease_acquire_decision.ts"
_MAINTAIN = "control_plane/work_items/task_lease_lifecycle_decision.ts"
_IDENTITY = "control_plane/work_items/task_lease_operation_identity.ts"
_CLOCK = "control_plane/work_items/task_lease_acquire.ts"
_FENCE = "control_plane/coordination/todo_lifecycle_decision.ts"
_PROOF = "control_plane/coordination/lease_acquisition_proof.ts"
_LIFECYCLE = "control_plane/coordination/task_lease_lifecycle.ts"
_CLAIM = "control_plane/coordination/todo_claim.ts"
_LOCKS = "control_plane/effect_runtime_io.ts"
_FILE = "control_plane/coordination/file_authority_store.ts"
_SQLITE = "control_plane/coordination/sqlite_authority_store.ts"
_POSTGRESQL = "control_plane/coordination/postgresql_authority_store.ts"


_DECISIONS = (
    mutant(
        "expiry comes a second late",
        R.DEADLINE,
        _CLOCK,
        "expiresAt.valueOf() > at",
        "expiresAt.valueOf() >= at",
    ),
    mutant(
        "a live lease can be taken",
        R.HELD,
        _ACQUIRE,
        'return acquireDecisionResult("conflict", "todo_lease_conflict");',
        "",
    ),
    mutant(
        "a takeover keeps the epoch",
        R.TAKE_OVER,
        _ACQUIRE,
        "(lease?.lease_epoch ?? 0) + 1,",
        'lease?.status === "active" ? lease.lease_epoch : (lease?.lease_epoch ?? 0) + 1,',
    ),
    mutant("a pattern covers nothing", R.COVERED, _ACQUIRE, "return fnmatchcase(right, left) ||", "return"),
    mutant(
        "an ended lease keeps its scopes",
        R.SCOPE_LAPSED,
        _ACQUIRE,
        "if (!other.active || !other.effective) continue;",
        "",
    ),
    mutant(
        "renewal counts from the old expiry",
        R.RENEW,
        _MAINTAIN,
        "new Date(at.valueOf() +",
        "new Date(Date.parse(String(lease.expires_at)) +",
    ),
    mutant(
        "an expired lease can be renewed",
        R.EXPIRED,
        _MAINTAIN,
        "!lease.present || !lease.active)",
        '!lease.present || lease.status === "released")',
    ),
    mutant("a proof serves any agent", R.FOREIGN, _FENCE, "lease!.owner !== request.actor_agent_id ||", ""),
    mutant(
        "an old version still proves",
        R.WRONG_VERSION,
        _FENCE,
        "lease!.version !== request",
        "lease!.version < request",
    ),
    mutant(
        "a claim can be taken",
        R.CLAIMED,
        "control_plane/work_items/task_lease_eligibility.ts",
        "todo.claimed_by && todo.claimed_by !== owner",
        "false",
    ),
    mutant(
        "a claim ignores the prerequisite",
        R.WAITING,
        _CLAIM,
        "todoExecutionDependencyRejection(projection.todos, input.todo_id, input.now)",
        "null",
    ),
    mutant(
        "a hand-over leaves the claim",
        R.HAND_OVER,
        _LIFECYCLE,
        '...(claim.status === "transfer" ? [',
        "...(false ? [",
    ),
)

_RECEIPTS = (
    mutant(
        "a receipt revives an expired lease",
        R.RECEIPT,
        _PROOF,
        "!leaseIsActive(current, input.now)",
        'current.status !== "active"',
    ),
    mutant("a retry answers with the old lease", R.CURRENT, _PROOF, "lease: current}", "lease: original}"),
    mutant(
        "a retry may change the time to live", R.CHANGED, _IDENTITY, " ttl_seconds: request.ttl_seconds,", ""
    ),
)

_STORES = (
    mutant(
        "the store's file is rewritten in place",
        READABLE,
        _FILE,
        "await rename(temporary, path);",
        'await (await import("node:fs/promises")).writeFile(path, payload);',
        "file",
    ),
    mutant(
        "SQLite commits the log before the head",
        WHOLE,
        _SQLITE,
        "      db.prepare(`INSERT INTO head VALUES",
        '      db.exec("COMMIT; BEGIN IMMEDIATE");\n      db.prepare(`INSERT INTO head VALUES',
        "sqlite",
    ),
    mutant(
        "PostgreSQL commits the log before the head",
        WHOLE,
        _POSTGRESQL,
        "const updated = await",
        'await connection.query("COMMIT");'
        "await beginTenantTransaction(connection, this.tenantId, {readOnly: false}); const updated = await",
        "postgresql",
    ),
    mutant(
        "a dead process keeps its lock",
        R.ACQUIRE,
        _LOCKS,
        'return (error as NodeJS.ErrnoException).code === "EPERM";',
        "return true;",
    ),
    mutant(
        "the File store ignores a lost race",
        SERIAL,
        _FILE,
        "if ((current?.provider_revision ?? null) !== normalized.expected_provider_revision)",
        "if (false)",
        "file",
    ),
    mutant(
        "SQLite ignores a lost race",
        SERIAL,
        _SQLITE,
        "!conflict && revision !== normalized.expected_provider_revision",
        "false",
        "sqlite",
    ),
    mutant(
        "PostgreSQL ignores a lost race",
        SERIAL,
        _POSTGRESQL,
        "currentRevision !== (expectedRevision?.revision ?? null) ||",
        "",
        "postgresql",
    ),
)

# No kill can show a missing sync.
_UNSYNCED = mutant(
    "the store's file is renamed before it is synced",
    READABLE,
    _FILE,
    "await handle.writeFile(payload);\n      await handle.sync();",
    "await handle.writeFile(payload);",
    "file",
    faults=("power-loss",),
)

MUTANTS = (*_DECISIONS, *_RECEIPTS, *_STORES, _UNSYNCED)
