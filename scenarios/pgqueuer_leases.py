"""PgQueuer's heartbeats, reclaim and concurrency limits."""

from aftercrash import Mutant, Scenario, Start, Subject
from aftercrash.adapters.pgqueuer import adapter
from aftercrash.model.pgqueuer import CAPPED, JobLeases, enqueue, poll

NEAR_THE_CAP = (
    enqueue("job 1", CAPPED),
    poll("a", CAPPED),
    *(enqueue(f"job {number}", CAPPED) for number in (2, 3)),
    poll("a", CAPPED),
    *(enqueue(f"job {number}", CAPPED) for number in (4, 5)),
)


def model(subject: Subject) -> JobLeases:
    release = subject.release.release
    return JobLeases(modern=release >= (1, 0), fills=release >= (1, 3), doubles=release < (1, 5))


scenario = Scenario(
    name="pgqueuer.leases",
    about="heartbeats, reclaim, concurrency limits, retries and dedupe keys",
    model=model,
    adapter=adapter,
    backends=("postgresql",),
    faults=("crash", "lost-response", "lease-expiry", "pause"),
    starts=(
        Start("a worker has room for one more job", NEAR_THE_CAP),
        Start(),
    ),
    calls={"quick": 2000, "ci": 8000},
    unsupported=lambda subject: (
        "the driver needs 0.25 or later" if subject.release.release < (0, 25) else None
    ),
    not_qualified={"the psycopg driver": "only asyncpg is driven"},
    mutants=(
        Mutant(
            "heartbeats come too seldom",
            [("core/qm.py", "heartbeat_timeout / 2,", "heartbeat_timeout * 2,")],
            breaks="a running job's heartbeat is renewed within the time-out",
        ),
        Mutant(
            "a live job counts as stale",
            [
                (
                    "adapters/persistence/qb.py",
                    "stale.heartbeat < NOW() - {heartbeat}",
                    "stale.heartbeat < NOW() + {heartbeat}",
                )
            ],
            breaks="a job that is deferred, held or alive is not picked",
        ),
    ),
)
