"""LoopX's claims, leases and receipts, through its command line and its daemon."""

from aftercrash import Action, JudgedAfter, Scenario, Start
from aftercrash.adapters import loopx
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
WAIT = Action("wait", todo="todo 1", proof="held")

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
        Start("one Todo", [add()]),
        Start("a claimed Todo", [add(), *OWN]),
        Start("two Todos", [add(), add(2, requires=FILE)]),
        Start("a blocked Todo", [add(status="blocked")]),
        Start("a deferred Todo", [add(status="deferred", after=A_DATE)]),
        Start("a Todo with a prerequisite", [add(), add(2, after="todo 1")]),
        Start("a leased Todo that waits", [add(), *OWN, WAIT]),
        Start("a Todo that excludes b", [add(excludes="b")]),
        Start("a Todo for the user", [add(reminds="a")]),
        Start("below the goal's lock", [add(direct=True), add(2, direct=True)]),
    ),
    calls={"quick": 1250, "ci": 4000},
    downtime=loopx.DOWNTIME,
    unsupported=loopx.unsupported,
    judged_after=JudgedAfter(loopx.GOAL_LOCK, RECHECK),
    claims=CLAIMS,
    milestones=("M2",),
    mutants=MUTANTS,
)
