"""A Turn of a goal that has been retired commits nothing in the goal that takes its name."""

from dataclasses import replace

from aftercrash import Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.fence.reader import read
from aftercrash.adapters.loopx.turn.mutants import FENCE_MUTANTS
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.fence import OLD, RECREATE, Fence
from aftercrash.model.loopx.settlement.model import Settlement
from aftercrash.scenarios import loopx_settlement

LEDGER = loopx_settlement.scenario.adapter

scenario = Scenario(
    "loopx.fence",
    lambda subject: Fence(Settlement(subject.release.release)),
    replace(LEDGER, driver=loopx.adapter("fence", read).driver, read=read),
    about="A goal is recreated while its Turn runs, crashes and resumes.",
    faults=("crash", "lost-response", "pause"),
    starts=(
        Start("a new goal"),
        Start("a spend in doubt", [OLD.but(spend="loses its reply"), RECREATE]),
    ),
    calls={"quick": 250, "ci": 1000},
    downtime=loopx.DOWNTIME,
    unsupported=lambda subject: "driven from 2.1.1" if subject.release.release < (2, 1, 1) else None,
    not_qualified={
        "LoopX's own providers under a GoalRef": "`turn run-once` refuses a goal with an instance id"
    },
    mutants=FENCE_MUTANTS,
    claims=CLAIMS,
    milestones=("M2",),
)
