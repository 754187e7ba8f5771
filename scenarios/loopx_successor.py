"""LoopX's gates and deferred Todos: the next work starts once, or stands where a person can see it."""

from aftercrash import Action, Effort, Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.successor.mutants import MUTANTS
from aftercrash.adapters.loopx.successor.reader import read
from aftercrash.adapters.loopx.surfaces import setup as surfaces_setup
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.continuity import LOOK
from aftercrash.model.loopx.successor import Successors

FIRST, NEXT = Action("plan", todo="first"), Action("plan", todo="next")
GATE = Action("ask", gate="gate 1", scope="budget", todo="next")
DEFERRED = NEXT.but(status="deferred", after="first")
APPROVE = Action("decide", "user", gate="gate 1", outcome="approve")
REJECT = APPROVE.but(outcome="reject")
FINISH, WAKE = Action("finish", todo="first"), Action("wake")
DEEP = (0, 0, 2)

# A Turn ends most traces. The backends share LoopX's decisions, so only the cheapest tries every rule.
FEW = Effort(witnesses=2, faulted=0, traces=1, length=4, explore=5000, images=5)

scenario = Scenario(
    "loopx.successor",
    Successors(),
    surfaces_setup.adapter("successor", read, "a scripted host and validator"),
    about="Gates are decided and prerequisites finished, and the successor runs once or visibly waits.",
    backends=("file", "sqlite", "postgresql"),
    faults=("crash", "lost-response", "lease-expiry"),
    starts=(
        Start("a gate", [NEXT.but(needs=("budget",)), GATE], (0, 0, 3), faulted=[APPROVE, REJECT]),
        Start(
            "two gates",
            [NEXT.but(needs=("budget", "design")), GATE, GATE.but(gate="gate 2", scope="design")],
            DEEP,
        ),
        Start("a Todo to hand on", [FIRST], DEEP, faulted=[FINISH.but(successor="next")]),
        Start("a deferred successor", [FIRST, DEFERRED], DEEP, plain=[LOOK]),
        Start("a ready successor", [FIRST, DEFERRED, FINISH], (0, 0, 1), faulted=[WAKE]),
        Start("an open successor that waits", [FIRST, NEXT.but(after="first")], DEEP),
        Start("a successor deferred to a time", [DEFERRED.but(after=600)], DEEP, plain=[WAKE]),
        Start("a deferred successor with a gate", [FIRST, DEFERRED.but(needs=("budget",)), GATE], DEEP),
    ),
    effort={
        "quick": FEW._replace(images=1),
        "quick file": FEW._replace(witnesses=8, images=2),
        "ci": FEW,
        "ci file": FEW._replace(witnesses=32),
        "deep": FEW._replace(witnesses=300, traces=30, length=8, images=None),
    },
    downtime=loopx.DOWNTIME,
    unsupported=surfaces_setup.unsupported,
    fault_verbs=("ask", "decide", "drop", "finish", "wake"),
    not_qualified=surfaces_setup.NOT_QUALIFIED,
    claims=CLAIMS,
    milestones=("M3",),
    mutants=MUTANTS,
)
