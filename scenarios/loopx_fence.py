"""A Turn of a goal that has been retired commits nothing in the goal that takes its name."""

from dataclasses import replace

from aftercrash import Effort, Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.fence.reader import read
from aftercrash.adapters.loopx.turn.mutants import FENCE_MUTANTS
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.fence import OLD, RECREATE, Fence
from aftercrash.model.loopx.settlement.model import Settlement
from aftercrash.scenarios import loopx_settlement

LEDGER = loopx_settlement.scenario.adapter
QUICK = Effort(witnesses=30, faulted=0, races=12, traces=3, length=5, explore=2000)

scenario = Scenario(
    "loopx.fence",
    lambda subject: Fence(Settlement(subject.release.release)),
    replace(LEDGER, driver=loopx.adapter("fence", read).driver, read=read),
    about="A goal is recreated while its Turn runs, crashes and resumes.",
    faults=("crash", "lost-response", "pause"),
    starts=(
        Start("a new goal", depth=(0, 1, 2), faulted=[OLD, RECREATE], raced=True),
        Start("a spend in doubt", [OLD.but(spend="loses its reply"), RECREATE], depth=(0, 1, 2)),
    ),
    effort={"quick": QUICK, "ci": QUICK._replace(witnesses=60, races=20, traces=9, images=40)},
    downtime=loopx.DOWNTIME,
    hold_at=["world/ledger.jsonl"],
    unsupported=lambda subject: "driven from 2.1.1" if subject.release.release < (2, 1, 1) else None,
    not_qualified={
        "LoopX's own providers under a GoalRef": "`turn run-once` refuses a goal with an instance id"
    },
    mutants=FENCE_MUTANTS,
    claims=CLAIMS,
    milestones=("M2",),
)
