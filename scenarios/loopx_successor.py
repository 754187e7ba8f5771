"""LoopX's gates and deferred Todos: the next work starts once, or stands where a person can see it."""

from aftercrash import Action, Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.successor.mutants import MUTANTS
from aftercrash.adapters.loopx.successor.reader import read
from aftercrash.adapters.loopx.surfaces import setup as surfaces_setup
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.successor import Successors

FIRST, NEXT = Action("plan", todo="first"), Action("plan", todo="next")
GATE = Action("ask", gate="gate 1", scope="budget", todo="next")
DEFERRED = NEXT.but(status="deferred", after="first")
FINISH = Action("finish", todo="first")

scenario = Scenario(
    "loopx.successor",
    Successors(),
    surfaces_setup.adapter("successor", read, "a scripted host and validator"),
    about="Gates are decided and prerequisites finished, and the successor runs once or visibly waits.",
    backends=("file", "sqlite", "postgresql"),
    faults=("crash", "lost-response", "lease-expiry"),
    starts=(
        Start("a gate", [NEXT.but(needs=("budget",)), GATE]),
        Start(
            "two gates", [NEXT.but(needs=("budget", "design")), GATE, GATE.but(gate="gate 2", scope="design")]
        ),
        Start("a Todo to hand on", [FIRST]),
        Start("a deferred successor", [FIRST, DEFERRED]),
        Start("a ready successor", [FIRST, DEFERRED, FINISH]),
        Start("an open successor that waits", [FIRST, NEXT.but(after="first")]),
        Start("a successor deferred to a time", [DEFERRED.but(after=600)]),
        Start("a deferred successor with a gate", [FIRST, DEFERRED.but(needs=("budget",)), GATE]),
    ),
    calls={"quick": 350, "ci": 450},
    downtime=loopx.DOWNTIME,
    unsupported=surfaces_setup.unsupported,
    fault_verbs=("ask", "decide", "drop", "finish", "wake"),
    not_qualified=surfaces_setup.NOT_QUALIFIED,
    claims=CLAIMS,
    milestones=("M3",),
    mutants=MUTANTS,
)
