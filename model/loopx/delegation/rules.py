"""What LoopX promises of delegated work."""

from __future__ import annotations

from aftercrash import Rule
from aftercrash.model.loopx.continuity import shown
from aftercrash.model.loopx.settlement.rules import RECOVERY_RFC

_DOC = "LoopX: docs/reference/local-delegation.md"
_REVIEW = "LoopX: loopx/capabilities/progress_review/README.md"


def _contains(name: str) -> Rule:
    return Rule(name, RECOVERY_RFC, claim="business-error containment")


def _basis(name: str, source: str = RECOVERY_RFC) -> Rule:
    return Rule(name, source, claim="recovery basis")


# One operation.
START = Rule("an operation is recorded before its worker runs", _DOC)
STEP = Rule("a worker takes its steps in order", _DOC)
ACCEPT = Rule(
    "right output is accepted, with its Todo finished and one spend", _DOC, claim="recovery progress"
)
SAME = Rule("an operation's id leads back to it, and runs nothing again", _DOC)
CONFLICT = Rule("another brief under the same id is refused", _DOC)
READ = Rule("reading an operation changes nothing", _DOC)
RESUME = Rule("an operation that lost its worker can be resumed", _DOC, claim="recovery progress")
HOST_RAN = Rule(
    "an operation that lost its worker after its host began can be resumed", _DOC, claim="recovery progress"
)
WRITTEN_BACK = Rule(
    "an operation that lost its worker after its writeback is accepted", _DOC, claim="recovery progress"
)
GIVES_UP = Rule("an operation whose store failed under it may end as rejected", _DOC, left_open=True)
UNADOPTED = Rule("work that its member did not adopt is rejected", _DOC)

# Wrong output.
WRONG = _contains("wrong output is rejected, and spends nothing")
STILL_WRONG = _contains("output that is still wrong stays rejected")
ONLY_REPAIR = _contains("neither a repair alone nor a resume lifts a rejection")
REPAIRED = _contains("repaired output settles its first Turn, with no second host run")
NO_FAILURE = Rule("only a failed check can be revalidated", RECOVERY_RFC)

# Stop and takeover.
STOP = Rule("a stop leaves the Todo open, and spends nothing", _DOC)
STOP_HOST = Rule("a stop ends a running host before it is settled", _DOC)
TOO_LATE = Rule("a stop changes nothing that has ended", _DOC)
STAYS_STOPPED = Rule("stopped work is not resumed", _DOC)
NOT_OWNER = Rule("a takeover needs the task's ownership", RECOVERY_RFC)
TAKEOVER = Rule("a new owner can take over failed or stopped work", RECOVERY_RFC, claim="recovery progress")
REPLACED = Rule(
    "a member that was replaced gets nothing accepted, but its Turn may spend", RECOVERY_RFC, left_open=True
)

# Sources.
USES = Rule("work may use sources that are current", _DOC)
CHANGED_OUTPUT = _basis("an old acceptance does not stand for changed output", _DOC)
UNACCEPTED = _basis("a source that was not accepted can't be used", _DOC)
WITHDRAWN = _basis("a withdrawn source bars new use at every level below it")
LIMIT = _basis("past 64 operations, 16 levels or 15 seconds, sources are unavailable")
HISTORY = _basis("history outlasts the withdrawal of a source")
ADOPT = Rule("an adoption is recorded once", _DOC)
NOT_ADOPTED = _basis("only a current result that uses its source can adopt it", _DOC)

# Shadow review.
ADVICE = _contains("a shadow review's doubt holds up nothing")
NEW_TASK = _basis("a shadow review is withdrawn when its task changes", _REVIEW)
NEW_GOAL = _basis("a shadow review is withdrawn when its Goal instance changes")

SEE_ACCEPTED, SEE_HELD = shown("accepted delegations"), shown("delegations that are not accepted")

RULES = tuple(rule for rule in list(globals().values()) if isinstance(rule, Rule))
