"""What LoopX promises of a Turn that meets real Todos, leases and quota.

The order of a Turn's own steps is worded in ../settlement/rules.py, and who may finish a Todo in
../ownership/rules.py.
"""

from __future__ import annotations

from aftercrash import Rule
from aftercrash.model.loopx.settlement import rules as S
from aftercrash.model.loopx.settlement.rules import RECOVERY_RFC, TURN

_QUOTA = "LoopX: docs/quota-allocation.md"
_HELP = "LoopX: turn run-once --help"

STEP = Rule("a Turn takes its steps in order", TURN)

# Admission.
NOT_OWNER = Rule("an agent gets no Turn on another's Todo", RECOVERY_RFC)
WITHDRAWN = Rule(
    "a Todo that is withdrawn or finished gets no new Turn", RECOVERY_RFC, claim="recovery basis"
)
NO_QUOTA = Rule("no Turn starts on a paused goal", _QUOTA)
THROTTLED = Rule("no Turn starts once the goal's slots are spent", _QUOTA)
ADVICE = Rule(
    "an observer's advice neither stops a Turn nor clears a failed check",
    RECOVERY_RFC,
    claim="business-error containment",
)

# One identity.
SAME_ID = Rule("a Turn's id leads back to that Turn", _HELP)
RESTARTS = Rule(
    "a Turn that died before it had a journal starts again under its id", TURN, claim="recovery progress"
)
SAME_ID_LATER = {
    ending: Rule(f"the id of a Turn that {ending} still replays it once the goal has changed", _HELP)
    for ending in ("stopped", "settled", "replanned")
}

# Validation.
WRONG_OUTPUT = Rule(
    "well-formed but wrong output is not accepted", RECOVERY_RFC, claim="business-error containment"
)
NEW_ARTIFACT = Rule("an old pass does not accept a changed artifact", RECOVERY_RFC, claim="recovery basis")
NEW_VERIFIER = Rule("an old pass does not stand for a changed verifier", RECOVERY_RFC, claim="recovery basis")

# Settlement.
COMPLETES = Rule("a validated completion finishes its Todo, is written back, and spends once", TURN)
REPLANS = Rule("a repair or replan settles its Turn, and leaves the Todo open", TURN)
REPLACED = Rule("a Turn does not finish a Todo that has gone to another agent", RECOVERY_RFC)
NO_LEASE = Rule("a Turn with no live lease finishes no Todo under hard_lease", RECOVERY_RFC)
NO_PROOF = Rule("a Turn does not borrow its agent's lease to finish a Todo", RECOVERY_RFC)
REWORDED = Rule(
    "a Turn does not finish a Todo that was edited since it began", RECOVERY_RFC, claim="recovery basis"
)
TOO_LATE = Rule("a Turn does not finish a Todo that has been finished without it", TURN)
PAUSED = Rule("a paused goal spends nothing, and keeps its writeback", _QUOTA)
OWES_WRITEBACK = Rule(
    "a Turn that finished its Todo goes on to its writeback", TURN, claim="recovery progress"
)
OWES_SPEND = Rule("a Turn that is written back goes on to spend once", TURN, claim="recovery progress")
IDLE_REPLAN = Rule(
    "a replan that changed no path is written back once, and goes on to spend",
    TURN,
    claim="recovery progress",
)
OVERTAKEN = Rule("another Turn's settlement neither pays nor bars a spend that is owed", _QUOTA)
OWES_REGARDLESS = Rule("a spend that is owed is made, whatever has become of its Todo", _QUOTA)
OWES_END = Rule("a Turn that has spent ends with no second debit", TURN, claim="recovery progress")

# What the operator does.
SETTING = Rule("an operator's change takes effect, and touches no Turn", _QUOTA)

# Where the documents are silent, or put the promise off.
UNFENCED = Rule("progress may be recorded for a Todo that the agent no longer holds", TURN, left_open=True)
NOTES = Rule("a repair or replan may need the right to edit its Todo", TURN, left_open=True)
UNSETTLED = Rule("a new Turn may have to wait for an unsettled one", _QUOTA, left_open=True)
OVERDRAWN = Rule("a Turn that outlasts its quota may spend or wait", _QUOTA, left_open=True)
CONTENDED = Rule("a write that raced with another may have to be retried", TURN, left_open=True)
BLOCKED = Rule("a running Turn may finish a Todo that was blocked meanwhile", TURN, left_open=True)
NO_REPLAY = Rule("an old id may be refused where no new Turn could start", _HELP, left_open=True)
OLD_PASS = Rule("a check that would still pass need not be run again", RECOVERY_RFC, left_open=True)

RULES = (
    *(rule for rule in list(globals().values()) if isinstance(rule, Rule)),
    *SAME_ID_LATER.values(),
    *(S.SETTLES, S.CLOSES, S.STOPS, S.REPLAYS, S.LANE, S.HOST_FAILS, S.HOST_AGAIN, S.CANDIDATE, S.SAVED),
    *(S.NO_EVIDENCE, S.RECHECK),
)
