"""LoopX's local delegation. An operation costs seconds, so the quick and ci profiles can afford few."""

from aftercrash import Action, Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.delegation.mutants import MUTANTS
from aftercrash.adapters.loopx.delegation.reader import read
from aftercrash.adapters.loopx.surfaces import setup as surfaces_setup
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.continuity import LOOK
from aftercrash.model.loopx.delegation.model import Delegations


def start(op: int, *uses: int) -> Action:
    return Action("start", op=op, uses=uses) if uses else Action("start", op=op)


def after(name: str, *setup: Action, members: int = 2) -> Start:
    return Start(name, [Action("hire", members=members), *setup])


READ, REJOIN, REVALIDATE, STOP = (Action(verb, op=1) for verb in ("read", "rejoin", "revalidate", "stop"))
FIRST, TAKE_OVER, HAND_OVER = start(1), start(2).but(task=1), Action("hand_over")
WRONG, ADOPT = FIRST.but(host="wrong"), Action("adopt", op=1, into=2)

REPAIRED = (WRONG, REVALIDATE, start(2, 1), LOOK, Action("repair", op=1), READ, REJOIN)
CHAIN = (
    FIRST,
    FIRST,
    FIRST.but(purpose="another"),
    STOP,
    start(2, 1),
    start(3, 2),
    *[ADOPT.but(op=2, into=3)] * 2,
)
WITHDRAWN = (Action("amend", op=1), READ, READ.but(op=2), READ.but(op=3), start(4, 3), ADOPT, LOOK)
RESTORED = (Action("restore", op=1), READ.but(op=2), READ.but(op=3), LOOK)
# Six operations that use ten others each.
WIDE = [start(n, *range(n - 10, n)) if n % 11 == 0 else start(n) for n in range(1, 67)]

scenario = Scenario(
    "loopx.delegation",
    Delegations(),
    surfaces_setup.adapter(
        "delegation",
        read,
        "scripted members, validators and observer; a member adopts its request before its worker starts",
        "a Goal instance's id, written into the registry by a fixture",
        patience=180,
    ),
    about="Delegated work is checked, repaired, stopped, taken over and built on, and its sources are withdrawn.",
    backends=("file", "sqlite", "postgresql"),
    starts=(
        after("two tasks"),
        after("wrong output, repaired", *REPAIRED),
        after("a failure, taken over", WRONG, HAND_OVER, TAKE_OVER),
        after("no worker", FIRST.but(launches=False)),
        after("a stopped host", Action("interrupt", op=1), REJOIN, STOP),
        after("a source withdrawn and restored", *CHAIN, *WITHDRAWN, *RESTORED, members=4),
        after("a shadow review", Action("advise")),
        after("a review of a Goal instance", Action("advise", instance=True)),
        after("a slow check", FIRST, Action("slow_down")),
        after("17 levels", FIRST, *(start(n, n - 1) for n in range(2, 18)), members=18),
        after("66 operations", *WIDE, members=67),
    ),
    calls={"quick": 340, "ci": 500},
    downtime=loopx.DOWNTIME,
    unsupported=surfaces_setup.unsupported,
    fault_verbs=("start", "rejoin", "revalidate", "stop", "adopt"),
    not_qualified=surfaces_setup.NOT_QUALIFIED
    | {
        "delegation under hard_lease": "its supervisor starts fresh interpreters, which don't read the trace's clock",
        "the offer to resume a delegation that lost its worker": "it comes after 15 seconds of real time",
        "the real observer": "it ships apart from LoopX and calls a model, so reviews are scripted",
        "Codex, DSH and cloud hosts": "they need a model",
    },
    claims=CLAIMS,
    milestones=("M3",),
    mutants=MUTANTS,
)
