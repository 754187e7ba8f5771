"""DBOS's workflows, on two executors and a client."""

from aftercrash import Action, Mutant, Scenario, Start, Subject
from aftercrash.adapters.dbos import adapter
from aftercrash.model.dbos.model import FIRST, Workflows, enqueue


def model(subject: Subject) -> Workflows:
    release = subject.release.release
    return Workflows(fences=release >= (3, 2), requeues=release >= (2, 29), keeps_queue=release >= (3, 6))


scenario = Scenario(
    name="dbos.workflows",
    about="steps, recovery, stale executors, a queue, sleeps, messages, cancel, resume and fork",
    model=model,
    adapter=adapter,
    backends=("sqlite", "postgresql"),
    faults=("crash", "lost-response", "lease-expiry", "pause"),
    starts=(
        Start(),
        Start("an executor runs a workflow from the queue", (enqueue(FIRST), Action("poll", "a"))),
    ),
    calls={"quick": 2600, "ci": 8000},
    unsupported=lambda subject: (
        "the driver needs 1.13 or later" if subject.release.release < (1, 13) else None
    ),
    not_qualified={
        "asynchronous workflows": "only synchronous ones are driven",
        "a queue's order within one second, on SQLite before 3.42": "DBOS does not keep it, so the driver waits",
    },
    mutants=(
        Mutant(
            "a second start of one id runs it again",
            [("_sys_db.py", 'if creator_xid != m["creator_xid"]:', "if False:")],
            breaks="a workflow id starts one execution",
        ),
        Mutant(
            "a receive leaves its message unconsumed",
            [("_sys_db.py", ".values(consumed=True,", ".values(consumed=False,")],
            breaks="a receive consumes one message, and its workflow goes on",
        ),
    ),
)
