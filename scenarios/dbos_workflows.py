"""DBOS's workflows, on two executors and a client."""

from aftercrash import Effort, Mutant, Scenario, Start, Subject
from aftercrash.adapters.dbos import adapter
from aftercrash.model.workflows import Workflows


def model(subject: Subject) -> Workflows:
    release = subject.release.release
    return Workflows(fences=release >= (3, 2), requeues=release >= (2, 29), keeps_queue=release >= (3, 6))


scenario = Scenario(
    name="dbos.workflows",
    about="steps, recovery, stale executors, a queue, messages, streams, cancel and resume",
    model=model,
    adapter=adapter,
    backends=("sqlite", "postgresql"),
    faults=("crash", "lost-response", "pause"),
    starts=(Start(depth=(0, 2, 3)),),
    # Each trace starts DBOS afresh, so the quick profile is one case for each rule and little else.
    effort={"quick": Effort(witnesses=60, faulted=40, races=1, traces=6, explore=20_000, batch=20)},
    hold_at=("world/effects",),
    unsupported=lambda subject: (
        "the driver needs 1.13 or later" if subject.release.release < (1, 13) else None
    ),
    not_qualified={"asynchronous workflows": "only synchronous ones are driven"},
    mutants=(
        Mutant(
            "a second start of one id runs it again",
            [("_sys_db.py", 'if creator_xid != m["creator_xid"]:', "if False:")],
            breaks="a workflow id starts one execution",
        ),
        Mutant(
            "a receive leaves its message unconsumed",
            [("_sys_db.py", ".values(consumed=True,", ".values(consumed=False,")],
            breaks="a receive consumes the oldest message, once, and its workflow goes on",
        ),
    ),
)
