"""The real `loopx turn run-once`, with LoopX's own providers, among rivals."""

from aftercrash import Action, Effort, Scenario, Start
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.turn_reader import read
from aftercrash.model.ownership import Ownership
from aftercrash.model.turn import Turns

SOFT, ADD = Action("soften"), Action("add", todo="todo 1")
CLAIMED = [SOFT, ADD.but(claim="a")]
COMPLETE, UNCHECKED = (
    Action("turn", result="completion"),
    Action("turn", result="progress", validator="missing"),
)
PAUSE, RESUME = Action("quota", slots=0), Action("resume", turn="turn 1")

scenario = Scenario(
    "loopx.turn",
    lambda subject: Turns(Ownership(subject.release.release)),
    loopx.adapter("turn_driver.py", read, [*loopx.SEEDED_GOAL, "a scripted host, validator and observer"]),
    about="Turns run, crash and resume while leases, Todos, quota and artifacts change.",
    backends=("file", "sqlite", "postgresql"),
    faults=("crash", "lost-response", "lease-expiry", "pause"),
    starts=(
        Start("a claimed Todo", CLAIMED, depth=(0, 0, 1)),
        Start("a leased Todo", [ADD, ADD.but("claim")], depth=(0, 0, 1)),
        Start("a Todo with no follow-up", [*CLAIMED, ADD.but("make_last")], depth=(0, 0, 1)),
        Start("a Todo that no one holds", [ADD], depth=(0, 0, 1)),
        Start(
            "a completion that awaits its check",
            [*CLAIMED, UNCHECKED.but(result="completion")],
            depth=(0, 0, 1),
        ),
        Start("a Turn that owes its spend", [*CLAIMED, UNCHECKED, PAUSE, RESUME], depth=(0, 0, 1)),
        Start("a completion that passed its check", [ADD, COMPLETE, SOFT], depth=(0, 0, 1)),
        Start("a Todo for each agent", [*CLAIMED, Action("add", todo="todo 2", claim="b")], depth=(0, 0, 1)),
    ),
    effort={"quick": Effort(witnesses=140, faulted=0, traces=0, explore=10000)},
    downtime=loopx.DOWNTIME,
    unsupported=loopx.unsupported,
    fault_verbs=("turn", "resume"),
    hold_at=("world/*",),
    milestones=("M2",),
)
