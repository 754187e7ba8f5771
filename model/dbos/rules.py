"""What DBOS promises, with the page of its documentation that says so."""

from aftercrash import Rule

WORKFLOWS, QUEUES, MANAGING = "DBOS, Workflows", "DBOS, Queues & Concurrency", "DBOS, Workflow Management"
TALKING, CONCURRENT = "DBOS, Communicating with Workflows", "DBOS, Concurrent Executions"

STARTS = Rule("a workflow that was started runs", WORKFLOWS)
STARTS_ONCE = Rule("a workflow id starts one execution", WORKFLOWS)
RUNS = Rule("the run that owns a workflow goes on", WORKFLOWS)
LAUNCHES = Rule("an executor that starts resumes its pending workflows", WORKFLOWS)
RECOVERS = Rule("recovery hands on each pending workflow of an executor", CONCURRENT)
FOLLOWS = Rule("recovery finds a workflow under the executor whose stale run took it back", CONCURRENT)
COMPLETES = Rule("a workflow that returns is a success, with its result", WORKFLOWS)
FAILS = Rule("a workflow that raises ends in error", WORKFLOWS)
FINAL = Rule("a workflow's outcome is recorded once", CONCURRENT)
ONLY_PENDING = Rule("a run records no outcome for a workflow that is back in a queue", CONCURRENT)

SAVES = {
    "step": Rule("a finished step is saved, and its workflow goes on", WORKFLOWS),
    "retried step": Rule("a step's write to a stream is kept", TALKING),
    "transaction": Rule("a transaction commits once, and its workflow goes on", WORKFLOWS),
    "recv": Rule("a receive consumes one message, and its workflow goes on", TALKING),
    "send": Rule("a workflow sends a message exactly once", TALKING),
    "write": Rule("a workflow writes to a stream exactly once", TALKING),
    "publish": Rule("an event holds the value that was set last", TALKING),
    "child": Rule("a workflow enqueues its child exactly once", QUEUES),
}
SAVES_ERROR = Rule("a step's error is saved as its result", WORKFLOWS)
OLDEST = Rule("messages are received in the order in which they were sent", TALKING)
NO_MESSAGE = Rule("a receive that times out is saved as such", TALKING)
REPLAYS = Rule("a saved step is replayed and never run again", WORKFLOWS)
REPLAYED = {
    operation: Rule(f"a replayed {operation} changes nothing, and gives what it gave", TALKING)
    for operation in ("transaction", "recv", "send", "write", "publish", "child")
}
RETRIES = Rule("a step that fails is tried again, and may repeat its writes to a stream", TALKING)
REWRITES = Rule("a step writes to a stream at least once", TALKING)
CONFLICTS = Rule("a stale run never replaces a saved result", CONCURRENT)
STALE = Rule("a stale run stops, or saves what nobody has saved yet", CONCURRENT, left_open=True)

SLEEPS = Rule("a sleep saves the time at which it ends", WORKFLOWS)
WAITS = Rule("a receive waits until a message comes or its time is out", TALKING)
KEEPS_TIME = {
    "sleep": Rule("a recovered sleep ends at the time that it first chose", WORKFLOWS),
    "wait": Rule("a recovered receive keeps its first time-out", TALKING),
}
NOT_EARLY = Rule("a sleep or a wait does not end early", WORKFLOWS)
WAKES = Rule("a sleep returns when its time has come", WORKFLOWS)
OVERDUE = Rule("a sleep or a wait whose time has passed is not made again", WORKFLOWS)
FINDS = Rule("a receive does not wait for a message that is there", TALKING)
ROUSES = Rule("a message ends the receive that waits for it", TALKING)
TIMES_OUT = Rule("a receive that waits gives up when its time is out", TALKING)

KEEPS_MESSAGE = Rule("a message that was sent is kept for its receiver", TALKING)
SENDS_ONCE = Rule("an idempotency key sends one message", TALKING)
READS = Rule("a reader sees every write to a stream, in order", TALKING)

ENQUEUES = Rule("an enqueued workflow waits for an executor", QUEUES)
DEDUPLICATES = Rule("a deduplication id is refused while its workflow is active", QUEUES)
FREES = Rule("a deduplication id is free once its workflow has ended", QUEUES)
CANCEL_FREES = Rule("a deduplication id is free once its workflow is cancelled", QUEUES)
DEQUEUES = Rule("an executor runs what it dequeues", QUEUES)
TAKES_BACK = Rule("a workflow goes on when it returns to an executor that ran it", QUEUES)
IN_ORDER = Rule("a queue starts its workflows in order of arrival", QUEUES)
BY_PRIORITY = Rule("a queue starts the workflow with the lowest priority number first", QUEUES)
LIMITS = Rule("a full queue starts nothing", QUEUES)
SKIPS = Rule("a poll that meets a locked row leaves its work to the next", QUEUES, needs_overlap=True)

CANCELS = Rule("a cancel takes effect at once", MANAGING)
PREEMPTS = Rule("a cancelled workflow stops before its next step", MANAGING)
SILENCES = Rule("a cancelled workflow sends, receives and publishes nothing more", MANAGING)
ORPHANS = Rule(
    "a cancelled workflow may still enqueue a child before its next step", MANAGING, left_open=True
)
STAYS_CANCELLED = Rule("a cancelled workflow stays cancelled when its run ends", CONCURRENT)
RESUMES = Rule("a resumed workflow waits for an executor", MANAGING)
FORKS = Rule("a fork has the saved steps before the one selected", MANAGING)
FORKS_BACK = Rule("a fork has no saved step from the one selected on", MANAGING)

DECORATORS = "DBOS, Decorators"
TRIES_AGAIN = Rule("a workflow is recovered up to max_recovery_attempts", DECORATORS)
GIVES_UP = Rule("a workflow is not recovered beyond max_recovery_attempts", DECORATORS)
REVIVES = Rule("a workflow that exceeded its recovery attempts can be resumed", MANAGING)
STARTS_OVER = Rule("a resumed workflow has its recovery attempts anew", MANAGING)

ALL = (
    *(value for value in globals().values() if isinstance(value, Rule)),
    *SAVES.values(),
    *REPLAYED.values(),
    *KEEPS_TIME.values(),
)
