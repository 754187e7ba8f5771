"""LoopX's claims, leases and receipts, through its command line and its daemon."""

from aftercrash import Action, Effort, JudgedAfter, Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.ownership.driver import GATE
from aftercrash.adapters.loopx.ownership.mutants import MUTANTS
from aftercrash.adapters.loopx.ownership.reader import read
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.ownership.actions import FILE
from aftercrash.model.loopx.ownership.model import Ownership
from aftercrash.model.loopx.ownership.rules import RECHECK
from aftercrash.model.loopx.ownership.state import A_DATE


def add(number: int = 1, **traits: object) -> Action:
    return Action("add", todo=f"todo {number}", **traits)


OWN = (Action("acquire", todo="todo 1"), Action("claim", todo="todo 1", key="none"))
REOPEN = Action("reopen", todo="todo 1")
WAIT = Action("wait", todo="todo 1", proof="held")
# Each verb's main path is crashed on every backend, in every profile.
HOLDER = [
    *(
        Action(verb, todo="todo 1", proof="held")
        for verb in ("renew", "release", "update", "defer", "complete", "supersede")
    ),
    Action("transfer", todo="todo 1", proof="held", to="b", with_claim=True),
    Action("block", todo="todo 1"),
]

# The backends share LoopX's decisions, so the quick profile tries them all on the cheapest one.
EVERY_DECISION = Effort(witnesses=570, faulted=11, races=2, traces=6, length=12, explore=60_000)
EVERY_STORE = EVERY_DECISION._replace(witnesses=60, faulted=2, traces=3)
CI = Effort(witnesses=700, faulted=24, traces=30, length=24, explore=100_000, batch=64, classes_from=2)

scenario = Scenario(
    "loopx.ownership",
    lambda subject: Ownership(subject.release.release),
    loopx.adapter(
        "ownership",
        read,
        [*loopx.SEEDED_GOAL, "below the goal's lock, a caller of the coordination functions"],
    ),
    about="Two agents claim, lease, hand over and finish Todos, and retry what they did.",
    backends=("file", "sqlite", "postgresql"),
    faults=("crash", "lost-response", "lease-expiry", "pause"),
    starts=(
        Start("one Todo", [add()], depth=(1, 3, 4)),
        Start("a claimed Todo", [add(), *OWN], depth=(0, 0, 0), faulted=HOLDER),
        Start("two Todos", [add(), add(2, requires=FILE)], depth=(0, 2, 3)),
        Start("a blocked Todo", [add(status="blocked")], (0, 1, 3), faulted=[REOPEN]),
        Start("a deferred Todo", [add(status="deferred", after=A_DATE)], depth=(0, 1, 3)),
        Start("a Todo with a prerequisite", [add(), add(2, after="todo 1")], depth=(0, 1, 3)),
        Start("a leased Todo that waits", [add(), *OWN, WAIT], depth=(0, 1, 2)),
        Start("a Todo that excludes b", [add(excludes="b")], depth=(0, 1, 3)),
        Start("a Todo for the user", [add(reminds="a")], depth=(0, 1, 3)),
        Start("below the goal's lock", [add(direct=True), add(2, direct=True)], (1, 2, 3), raced=True),
    ),
    effort={"quick file": EVERY_DECISION, "quick": EVERY_STORE, "ci": CI},
    downtime=loopx.DOWNTIME,
    unsupported=loopx.unsupported,
    judged_after=JudgedAfter(loopx.GOAL_LOCK, RECHECK),
    hold_at=(f"*{GATE}",),
    claims=CLAIMS,
    milestones=("M2",),
    mutants=MUTANTS,
)
