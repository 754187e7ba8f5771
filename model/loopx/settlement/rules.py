"""The sentences of LoopX's Turn contract. call.py puts them in order."""

from __future__ import annotations

from aftercrash.api.contract import Rule

TURN = "LoopX: docs/reference/protocols/loopx-turn-v0.md"
EFFECTS_RFC = "LoopX: docs/architecture/rfcs/agent-loop-effect-interpreter-v0.md"
RECOVERY_RFC = "LoopX: docs/architecture/rfcs/composable-state-machines-recovery-verification-v0.md"

EFFECTS = ("writeback", "spend", "closeout")
"""In the order in which they commit. Only a completion with no follow-up has a closeout."""

# A Turn that goes well.
SETTLES = Rule("a validated result is written back once, and then spends once", TURN)
CLOSES = Rule("a completion with no follow-up closes out after its spend", EFFECTS_RFC)
STOPS = Rule("a stop result writes nothing back and spends nothing", TURN)
REPLAYS = Rule("a finished Turn replays with no effect", TURN)

# Who may run it.
LANE_TAKEN = Rule("a Turn may run when its lane is free", TURN, claim="recovery progress")
LANE = Rule("one Turn at a time runs for a goal and agent", TURN, since="1.1.0", needs_overlap=True)
NEXT_TURN = Rule("an agent's next Turn settles apart from the one before it", TURN)
IDENTITY = Rule("another identity commits nothing under a Turn's key", RECOVERY_RFC, since="0.5.4")
RETRY_GATE = Rule("a failed Turn goes on only when a retry is asked for", TURN)

# The host.
TRANSIENT = Rule("a transient host failure is typed, and counts against a budget", TURN, since="0.5.4")
BUDGET = Rule("the host does not run again once its budget is spent", TURN, since="0.5.4")
BUDGET_INTERRUPTED = Rule("an interrupted host run counts against the budget", TURN, since="0.5.4")
HOST_FAILS = Rule("any other host failure settles nothing, and is not called retryable", TURN)
HOST_AGAIN = Rule("the host runs again until its result is saved", TURN, claim="recovery progress")
MAY_REFUSE = Rule(
    "a retry may be refused after a lasting host failure, or a last attempt that never started",
    TURN,
    left_open=True,
)
CANDIDATE = Rule("a malformed or foreign host result settles nothing", TURN, claim="legal internal states")
SAVED = Rule("a saved result is settled without running the host again", TURN, claim="recovery progress")
SAVED_REPLAN = Rule("a saved replan is settled with its path delta", TURN, claim="recovery progress")

# The validator.
CRITERION = Rule(
    "a failed criterion blocks settlement and keeps the candidate",
    RECOVERY_RFC,
    claim="business-error containment",
)
NO_EVIDENCE = Rule(
    "an unavailable validator fails closed, and is not a failed criterion",
    RECOVERY_RFC,
    claim="business-error containment",
)
RECHECK = Rule("only a fresh check lifts a failed validation", RECOVERY_RFC, claim="recovery basis")

# The providers.
REFUSED = Rule("a refused effect blocks those after it", EFFECTS_RFC)
CANCELLED = Rule("cancellation stops later effects and erases none", RECOVERY_RFC)
SILENT = Rule("a provider that gives no answer leaves its effect uncertain", RECOVERY_RFC)
UNCLEAR = Rule("an answer that neither confirms nor refuses leaves its effect uncertain", RECOVERY_RFC)
EVIDENCE = Rule("invalid or foreign evidence is held before the journal advances", EFFECTS_RFC)
UNKNOWN = {
    e: Rule(f"an unknown {e} keeps its intent and blocks later effects", RECOVERY_RFC) for e in EFFECTS
}
ONCE = {e: Rule(f"a committed {e} is read back, and never repeated", RECOVERY_RFC) for e in EFFECTS}
AFTER_SILENCE = Rule("an effect that committed with no answer is never repeated", RECOVERY_RFC)
AFTER_EVIDENCE = Rule("an effect that committed with invalid evidence is never repeated", EFFECTS_RFC)
ABSENT = {e: Rule(f"an absent {e} is sent again", EFFECTS_RFC, claim="recovery progress") for e in EFFECTS}
INTENT_SHOWN = "1.2.4"
"""From this release the documents say how a journal shows an intent. Before it, only behaviour is judged."""

# After the spend.
CADENCE = Rule("a scheduler failure keeps the settlement", TURN)
CADENCE_AGAIN = Rule("a scheduler that fails in a new way is recorded", TURN, claim="user-visible continuity")
CADENCE_RESUMES = Rule("the scheduler is retried with no second spend", TURN, claim="recovery progress")
PROJECTION = Rule("a failed observer neither undoes nor blocks a settlement", RECOVERY_RFC, since="1.0.4")
PROJECTION_RESUMES = Rule(
    "an observer does not block the scheduler's retry", TURN, since="1.0.4", claim="recovery progress"
)

# Inspection.
INSPECTS = Rule("inspection names the next step", TURN, since="0.5.4", claim="user-visible continuity")
DOUBTS = Rule(
    "inspection calls an uncertain effect unknown", TURN, since="1.2.1", claim="user-visible continuity"
)

RULES = tuple(
    rule
    for value in list(vars().values())
    for rule in (value.values() if any(value is table for table in (UNKNOWN, ONCE, ABSENT)) else [value])
    if isinstance(rule, Rule)
)
