"""The nine claims and the three milestones of LoopX's RFC on recovery verification."""

from aftercrash.api.claims import Claim, Milestone
from aftercrash.api.scenario import BACKENDS

CLAIMS = (
    Claim("legal internal states", "An illegal state is refused where it would be made."),
    Claim("deterministic decisions", "The same facts give the same decision, with no IO and no clock."),
    Claim(
        "composition safety", "No stale commit, repeated effect or invented receipt, on any prefix.", "safety"
    ),
    Claim("recovery progress", "Once faults stop, the work completes or stands at a named gate.", "progress"),
    Claim("base/head agreement", "On the same traces, head breaks nothing that base keeps.", "compare"),
    Claim("test sensitivity", "A planted fault makes the checks fail.", "mutants"),
    Claim("user-visible continuity", "The result reaches whoever asked, in the original context."),
    Claim("business-error containment", "Output that is well formed but wrong is not accepted."),
    Claim(
        "recovery basis", "An old success does not qualify a changed artifact, verifier, criterion or source."
    ),
    Milestone(
        "M1",
        "One typed boundary refuses illegal states.",
        needs={"loopx.settlement": ["file"]},
        # Its scenario serves M2 as well, and few of the findings there speak against this one.
        refuted_by="legal internal states",
    ),
    Milestone(
        "M2",
        "Ownership, writeback and settlement recover in sequence.",
        needs={
            "loopx.fence": ["file"],
            "loopx.ownership": BACKENDS,
            "loopx.settlement": ["file"],
            "loopx.turn": BACKENDS,
        },
    ),
    Milestone(
        "M3",
        "The next work is scheduled, and the result is delivered to its original context.",
        needs={
            "loopx.delegation": BACKENDS,
            "loopx.delivery": BACKENDS,
            "loopx.monitor": BACKENDS,
            "loopx.successor": BACKENDS,
        },
    ),
)
