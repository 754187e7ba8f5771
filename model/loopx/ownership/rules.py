"""The sentences of LoopX's ownership contract, and the codes with which each may refuse a request."""

from __future__ import annotations

from aftercrash import Rule

_RFC = "RFC: composable state machines and recovery verification"
_LEASE = "docs/reference/canonical-lease-renew.md"
_TODO = "docs/project-agent-todo-contract.md"
_MODE = "docs/reference/handoff-mode.md"
_USER = "docs/reference/canonical-todo-completion-update.md"

CODES: dict[Rule, tuple[str, ...]] = {}


def _refusal(name: str, source: str, codes: str, since: str = "") -> Rule:
    rule = Rule(name, source, since)
    CODES[rule] = tuple(codes.split())
    return rule


# What must succeed.
ADD = Rule("a new Todo has no claim and no lease", _TODO)
ACQUIRE = Rule("an eligible agent gets the lease on an open Todo", _LEASE)
TAKE_OVER = Rule("an expired lease gives way to a new version and epoch", _LEASE)
FOLLOW = Rule("a released lease gives way to a new version and epoch", _LEASE)
DISJOINT = Rule("leases whose scopes don't overlap are held together", _LEASE)
SCOPE_FREED = Rule("a released lease holds no scope", _LEASE)
SCOPE_LAPSED = Rule("an expired lease holds no scope", _LEASE)
WAIT_OVER = Rule("a Todo can run once its prerequisite is done", _LEASE, claim="recovery progress")
CLAIM = Rule("the lease's holder may claim the Todo", _TODO)
RENEW = Rule("renewal raises the version, keeps the epoch and counts from now", _LEASE)
TRANSFER = Rule("a transfer raises version and epoch, and leaves the claim and scopes", _LEASE)
HAND_OVER = Rule("a claim and its lease change hands in one commit", _LEASE)
RELEASE = Rule("release keeps the version and epoch", _LEASE)
CLEAN_UP = Rule("an expired lease can still be released", _LEASE)
SEAL = Rule("a request that changes nothing commits only its receipt", _LEASE)
EDIT = Rule("the holder edits its Todo and keeps its lease", _TODO)
NOTE = Rule("an owner edits a note without a lease", _TODO, since="2.0.0")
BLOCK = Rule("an owner can block a Todo that no one holds", _MODE, since="1.2.1")
RETIRE = Rule("blocking a Todo retires its holder's lease in the same commit", _TODO, since="2.0.0")
DEFER = Rule("deferring a Todo retires its holder's lease in the same commit", _TODO, since="1.2.4")
UNBLOCK = Rule("a blocked Todo can be reopened", _TODO, claim="recovery progress")
RESUME = Rule("a deferred Todo can be reopened or superseded", _TODO, claim="recovery progress")
FINISH = Rule("finishing a Todo releases its lease in the same commit", _TODO)
DISMISS = Rule("the bound agent closes a user's Todo without a lease", _USER, since="1.2.4")
INSPECT = Rule("inspection shows the lease's record, and writes nothing", _LEASE)
INACTIVE = Rule("inspection calls a lease active only while it permits work", _LEASE)

# Time. These replace the rule that decided a request at either moment.
LAST_SECOND = Rule("a lease holds through its last second", _LEASE)
DEADLINE = Rule("a lease has expired at its deadline", _LEASE)
RECHECK = Rule("preconditions are rechecked at the authority boundary", _RFC)

# Retries.
REPLAY = Rule("an exact retry gets its first answer, and writes nothing", _LEASE)
HISTORY = Rule("a retry after the lease has changed gets its first answer, and undoes nothing", _LEASE)
TOO_LATE = Rule("a retry after the lease has expired gets its first answer, and renews nothing", _LEASE)
CURRENT = Rule("a repeated acquisition answers with the lease as it is now", _LEASE)
RECEIPT = _refusal("receipts grant no authority", _RFC, "idempotency_key_reuse")
CHANGED = _refusal("a changed retry is refused", _RFC, "coordination_operation_identity_mismatch")

# Who may act on a Todo.
_NOT_OPEN = "todo_not_open claim_transfer_requires_open_agent_todo"
BLOCKED = _refusal("a blocked Todo can't run", _LEASE, _NOT_OPEN)
DEFERRED = _refusal("a deferred Todo can't run", _LEASE, _NOT_OPEN)
CLOSED = _refusal("a finished Todo can't run", _LEASE, _NOT_OPEN)
STRANGER = _refusal("only registered agents own work", _LEASE, "owner_not_registered actor_not_registered")
EXCLUDED = _refusal("an excluded agent can't own the Todo", _LEASE, "owner_excluded_from_todo actor_excluded")
CLAIMED = _refusal(
    "a claimed Todo is its claimant's alone",
    _TODO,
    "owner_conflicts_with_claim claim_owner_mismatch update_owner_mismatch",
)
NOT_CLAIMANT = _refusal("only the claimant hands over a claim", _LEASE, "claim_transfer_owner_mismatch")
NOT_AGENTS = _refusal("a user's Todo can't be claimed", _TODO, "todo_not_agent")
NOT_WORK = _refusal("a user's Todo can't be leased", _USER, "todo_not_executable", since="1.2.4")
NOT_BOUND = _refusal("a user's Todo answers to its bound agent", _USER, "bound_agent_mismatch")
WAITING = _refusal("a Todo that waits can't run", _LEASE, "todo_dependency_pending")
SUPERSEDED = _refusal("a superseded prerequisite authorizes nothing", _LEASE, "todo_dependency_pending")
FINISHED = _refusal(
    "a finished Todo stays finished", _TODO, "unsupported_todo_update_target handoff_mode_requires_lease"
)

# Who may have the lease.
HELD = _refusal(
    "a Todo has one live holder",
    _LEASE,
    "todo_lease_conflict lease_owner_mismatch blocked_lifecycle_active_lease",
)
ONE_EXECUTION = _refusal("a holder can't begin a second execution", _LEASE, "todo_lease_conflict")
USED_KEY = _refusal("a new execution needs a new key", _TODO, "idempotency_key_reuse")
SAME_SCOPE = _refusal("two live leases never share a scope", _LEASE, "write_scope_conflict")
COVERED = _refusal("a pattern or folder conflicts with the paths in it", _LEASE, "write_scope_conflict")

# What counts as proof.
_INACTIVE = "lease_not_active handoff_mode_requires_lease"
NO_LEASE = _refusal("protected work needs a lease", _MODE, _INACTIVE)
RELEASED = _refusal("a released lease commits no new work", _LEASE, _INACTIVE)
EXPIRED = _refusal("an expired lease commits no new work", _RFC, _INACTIVE)
NO_PROOF = _refusal("holding the lease is not enough without its proof", _TODO, "lease_fence_required")
FOREIGN = _refusal("a proof serves only its owner", _LEASE, "lease_cas_mismatch")
WRONG_KEY = _refusal("a proof needs the execution's key", _LEASE, "lease_cas_mismatch")
WRONG_VERSION = _refusal("a request that names a version needs the current one", _LEASE, "version_mismatch")
REPLACED = _refusal("a replaced holder commits no new work", _RFC, "lease_cas_mismatch version_mismatch")

# Where the documents are silent.
SEVERAL = Rule("a request that fails several conditions is refused for any one of them", left_open=True)
SAME_EXECUTION = Rule("asking anew for the lease that one holds grants nothing more", left_open=True)
ALIAS = Rule("two spellings of one path may or may not conflict", left_open=True)
CODES[ALIAS] = CODES[SAME_SCOPE]
UNCLAIMED_EDIT = Rule("an edit under a lease may also need the claim", left_open=True)
OTHERS_HISTORY = Rule("another agent's ended lease may bar an edit without proof", left_open=True)
OTHER_WORDS = Rule("finishing again in other words is refused or ignored", left_open=True)
MOOT = Rule("a change of status that comes too late is refused or ignored", left_open=True)

RULES = tuple(rule for rule in list(globals().values()) if isinstance(rule, Rule))
