"""The real `loopx turn run-once`, with LoopX's own providers, among rivals.

Three things that LoopX does look wrong, and its documents decide them so:

- A progress Turn writes back and spends with an absent, expired or transferred lease. This is left open. A lease
  protects changes to the Todo, and such a Turn makes none. The Turn protocol and the lease reference both put
  off fencing an executor's other effects. Finishing the Todo without ownership is a finding.
- A Turn's id, used again after its writeback, runs the host again. This is a finding: the option's help and the
  protocol both promise a replay.
- A Turn that is resumed after its check is not checked again. This is a finding where the check would now fail
  and nothing has committed yet. The recovery RFC says that an old success accepts no changed artifact or
  verifier, and that a command's exit status alone is no durable checkpoint.
"""

from aftercrash import Action, Scenario, Start, Subject
from aftercrash.adapters import loopx
from aftercrash.adapters.loopx.turn.mutants import MUTANTS
from aftercrash.adapters.loopx.turn.reader import read
from aftercrash.model.loopx.claims import CLAIMS
from aftercrash.model.loopx.ownership.model import Ownership
from aftercrash.model.loopx.turn.model import Turns
from aftercrash.model.loopx.turn.state import PLENTY

SOFT, ADD = Action("soften"), Action("add", todo="todo 1")
CLAIMED = [SOFT, ADD.but(claim="a")]
PROGRESS, COMPLETE = Action("turn", result="progress"), Action("turn", result="completion")
RESUME = Action("resume", turn="turn 1")
OWING = [PROGRESS.but(validator="missing"), Action("quota", slots=0), RESUME, Action("quota", slots=PLENTY)]


def unsupported(subject: Subject) -> str | None:
    if subject.release.release < (1, 4, 2):
        return "Turns on a seeded goal are driven from 1.4.2"
    return loopx.unsupported(subject)


scenario = Scenario(
    "loopx.turn",
    lambda subject: Turns(Ownership(subject.release.release)),
    loopx.adapter(
        "turn",
        read,
        [*loopx.SEEDED_GOAL, "a scripted host, validator and observer"],
        scratch=(*loopx.SCRATCH, ".decision-*"),
        random_names=(r"todo_[0-9a-f]+", r"(?<=\.decision-)\w+"),
    ),
    about="Turns run, crash and resume while leases, Todos, quota and artifacts change.",
    backends=("file", "sqlite", "postgresql"),
    faults=("crash", "lost-response", "lease-expiry", "pause"),
    starts=(
        Start("a claimed Todo", CLAIMED),
        Start("a leased Todo", [ADD, ADD.but("claim")]),
        Start("a Todo with no follow-up", [*CLAIMED, ADD.but("make_last")]),
        Start("a Todo that no one holds", [ADD]),
        Start("a Todo for each agent", [*CLAIMED, ADD.but(todo="todo 2", claim="b")]),
        Start("a completion that awaits its check", [*CLAIMED, COMPLETE.but(validator="missing")]),
        Start("a completion that passed its check", [ADD, COMPLETE, SOFT]),
        Start("a Turn that owes its spend", [*CLAIMED, *OWING]),
    ),
    calls={"quick": 450, "ci": 700},
    downtime=loopx.DOWNTIME,
    unsupported=unsupported,
    fault_verbs=("turn", "resume"),
    not_qualified={
        "a goal that is recreated": "`turn run-once` refuses a goal with an instance id; see loopx.fence",
        "typed host failures and unknown effects": "real providers can't be told to fail; see loopx.settlement",
        "chains of delegated inputs": "the only declared input here is the Turn's Todo",
        "power loss": "LoopX does not sync its run index",
    },
    claims=CLAIMS,
    milestones=("M2",),
    mutants=MUTANTS,
)
