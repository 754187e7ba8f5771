"""A job queue whose leases are heartbeats, as PgQueuer documents it.

Delivery is at least once and nothing is fenced: a worker that lost its job may still end it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

from aftercrash import ANY, Action, Eventually, Model, Outcome, Rule

TIMEOUT, DELAY, BATCH, PAST = 3600, 500, 2, -1
WORKERS = ("a", "b")
JOBS = ("job 1", "job 2", "job 3")
LIMITS = {"free": 0, "serial": 1, "pair": 2, "capped": 0}
"""Each entrypoint's concurrency limit, where 0 is none."""
HOLDS = "serial"
"""The entrypoint that keeps its failed jobs."""
CAPPED, CAP = "capped", 4
"""The entrypoint whose workers have a max_concurrent_tasks, and that number."""
FLEETS = (("free", "serial"), ("pair",), (CAPPED,))
"""The entrypoints that are served together."""
ENDINGS = {"return": "successful", "raise": "exception", "interrupt": "canceled"}

RELIABLE, LIMITED = "PgQueuer, Reliability Model", "PgQueuer, Concurrency Control"
NOTES, LOCKING = "PgQueuer, Release Notes", "PgQueuer, Row Locking"
ENQUEUES = Rule("an enqueued job is kept until it ends", RELIABLE)
DEDUPES = Rule("a dedupe key is refused while its job is queued or picked", RELIABLE)
RELEASES = Rule("a dedupe key is free once its job has ended", RELIABLE)
PICKS = Rule("a worker picks the jobs that are due", RELIABLE)
ORDERS = Rule("jobs are picked by priority, and then in order of arrival", LOCKING)
ORDERS_STALE = Rule("priority holds between stale and queued jobs", NOTES)
NOT_DUE = Rule("a job that is deferred, held or alive is not picked", RELIABLE)
CAPS = Rule("no more jobs are picked than the entrypoint's limit", LIMITED)
FULL = Rule("an entrypoint at its limit takes no new job", LIMITED)
BUSY = Rule("a worker picks no more jobs than its max_concurrent_tasks", LIMITED)
RECLAIMS = Rule("a job with a stale heartbeat is picked again", RELIABLE)
RECLAIMS_FULL = Rule("a stale job is picked again at its entrypoint's limit", LIMITED)
OWN = Rule("a worker does not start a job that it is still running", LIMITED, since="1.5")
DRAINS = Rule("a worker that is told to stop still starts what it picked", NOTES)
EDGE = Rule("a job may or may not be due at the very instant of its deadline", left_open=True)
SKIPS = Rule("a worker may skip the rows that another has locked", LOCKING)
BEATS = Rule("a running job's heartbeat is renewed within the time-out", LIMITED)
ENDS = Rule("a job that returns leaves the queue and is logged once", RELIABLE)
FAILS = Rule("a job that raises leaves the queue and is logged once", RELIABLE)
INTERRUPTS = Rule("a job whose task is cancelled is logged as canceled", NOTES)
PARKS = Rule("a failed job is held where its entrypoint asks for that", "PgQueuer, Holding Failed Jobs")
REQUEUES = Rule("only a held job can be queued again by hand", "PgQueuer, Holding Failed Jobs")
RETRIES = Rule("a job that asks for a retry is queued again after its delay", RELIABLE)
UNFENCED = Rule("a worker that lost its job may still renew or end it", RELIABLE, left_open=True)
GONE = Rule("a job that has ended stays ended", RELIABLE)
CANCELS = Rule("a cancelled job leaves the queue and is logged once", "PgQueuer, Job Cancellation")


class Job(NamedTuple):
    name: str
    entrypoint: str
    priority: int
    key: str
    due: int
    """Seconds until it may be picked, or picked again. It stops falling at PAST."""
    status: str = "queued"
    holder: str | None = None
    orphan: bool = False
    """The process that picked it is dead."""
    retried: bool = False
    doomed: bool = False
    """A cancel of it was interrupted, and its worker may have heard of that all the same."""


class State(NamedTuple):
    jobs: tuple[Job, ...] = ()
    """In order of arrival, with those that have ended."""
    runs: tuple[tuple[str, str], ...] = ()
    """Each worker with a job that it was handed, in that order."""
    calling: frozenset[str] = frozenset()
    """Who is in the middle of a call, and so may have rows locked."""

    def job(self, name: str) -> Job | None:
        return next((job for job in self.jobs if job.name == name), None)

    def put(self, job: Job, **changes: Any) -> State:
        return self._replace(
            jobs=tuple(job._replace(**changes) if each is job else each for each in self.jobs)
        )

    def active(self) -> list[Job]:
        return [job for job in self.jobs if job.status in ("queued", "picked")]

    def handed(self, worker: str) -> list[Job]:
        return [job for who, name in self.runs if who == worker and (job := self.job(name))]


Outcomes = Iterator[Outcome[State]]
OK = {"ok": True}


def enqueue(job: str, entrypoint: str, priority: int = 0, due: int = PAST, key: str = "") -> Action:
    return Action(
        "enqueue", "client", job=job, entrypoint=entrypoint, priority=priority, due=due, key=key or job
    )


def poll(worker: str, entrypoint: str, stopping: bool = False) -> Action:
    fleet = next(fleet for fleet in FLEETS if entrypoint in fleet)
    return Action("poll", worker, entrypoints=fleet, stopping=stopping)


def _client(state: State, request: Action) -> Outcome[State]:
    job = state.job(request["job"])
    if request.verb == "enqueue":
        new = Job(*(request[field] for field in ("job", "entrypoint", "priority", "key", "due")))
        if any(each.key == new.key for each in state.active()):
            return Outcome(state, {"error": "duplicate"}, DEDUPES)
        rule = RELEASES if any(each.key == new.key for each in state.jobs) else ENQUEUES
        return Outcome(state._replace(jobs=(*state.jobs, new)), OK, rule)
    if job is None or job.status in ENDINGS.values():
        return Outcome(state, OK, GONE)
    if request.verb == "cancel":
        return Outcome(_ended(state, job, "canceled"), OK, CANCELS)
    if job.status != "failed":
        return Outcome(state, OK, REQUEUES)
    if any(each.key == job.key for each in state.active()):
        return Outcome(state, {"error": "duplicate"}, DEDUPES)
    return Outcome(state.put(job, status="queued", due=0, retried=False), OK, REQUEUES)


def _ended(state: State, job: Job, status: str) -> State:
    return state.put(job, status=status, due=PAST, holder=None, orphan=False)


def _before(one: Job, other: Job, jobs: tuple[Job, ...]) -> bool:
    both_fresh = one.status == other.status == "queued"
    in_line = both_fresh and one.priority == other.priority and jobs.index(one) < jobs.index(other)
    return in_line or one.priority > other.priority


@dataclass(frozen=True)
class JobLeases(Model[State]):
    modern: bool = True
    """From 1.0 on, limits hold across workers, and jobs can be retried and held. Before, each worker had its own."""
    fills: bool = True
    """From 1.3 on, a poll takes all that fits in its batch. Before, it could take less."""
    doubles: bool = False
    """Before 1.5, a worker that picked its own stale job started it again, as at-least-once delivery allows."""

    bounds = "2 workers, 3 jobs, batches of 2, limits of 1 and 2, one retry; 5 jobs for a cap of 4"
    leaves_out = ("schedules", "cancellation scopes", "statistics", "upgrades")
    rules = tuple(value for value in globals().values() if isinstance(value, Rule))
    interchangeable = WORKERS
    sometimes = {
        "a stale job is picked again": lambda step: step.rule is RECLAIMS,
        "a limit holds a job back": lambda step: step.rule is FULL,
        "a worker acts on a job that it lost": lambda step: step.rule is UNFENCED,
    }
    eventually = {"every job ends": Eventually(lambda state: not state.active(), "a worker keeps polling")}

    def initial(self) -> State:
        return State()

    def actions(self, state: State) -> Iterator[Action]:
        if not state.jobs:
            yield from (enqueue(JOBS[0], each) for each in ("free", "serial", "pair")[: 2 + self.modern])
            yield from (enqueue(JOBS[0], "free", due=DELAY), enqueue(JOBS[0], "free", priority=1))
            return
        first = state.jobs[0]
        if first.entrypoint == CAPPED:
            yield from (poll(worker, CAPPED) for worker in WORKERS)
            return
        for name in JOBS[len(state.jobs) :][:1]:
            yield enqueue(name, first.entrypoint)
            if name == JOBS[1] and first.entrypoint != "pair":
                yield enqueue(name, "free", priority=1)
                yield enqueue(name, first.entrypoint, key=first.key)
        for worker in WORKERS:
            yield poll(worker, first.entrypoint)
            for job in self._running(state, worker)[:1]:
                yield Action("heartbeat", worker)
                retry = ("retry",) if self.modern and not job.retried else ()
                yield from (Action("finish", worker, job=job.name, how=how) for how in (*ENDINGS, *retry))
        if not state.runs:
            yield poll(WORKERS[0], first.entrypoint, stopping=True)
        yield Action("cancel", "client", job=first.name)
        if self.modern and first.entrypoint == HOLDS:
            yield Action("requeue", "client", job=first.name)

    def bind(self, state: State, action: Action) -> Action | None:
        return None if action.verb == "enqueue" and state.job(action["job"]) else action

    def step(self, state: State, request: Action) -> Outcomes:
        actor = request.actor
        if "begun" not in request.args:
            yield Outcome(
                state._replace(calling=state.calling | {actor}), rule=SKIPS, then=request.but(begun=True)
            )
            return
        state = state._replace(calling=state.calling - {actor})
        match request.verb:
            case "poll":
                yield from self._poll(state, request)
            case "start":
                new = tuple((actor, name) for name in request["jobs"] if (actor, name) not in state.runs)
                after = state._replace(runs=tuple(sorted(state.runs + new, key=lambda run: run[0])))
                running = sorted(job.name for job in self._running(after, actor))
                yield Outcome(
                    after, {"running": running, "twice": ANY if self.doubles else None}, request["rule"]
                )
            case "heartbeat":
                yield from self._heartbeat(state, actor)
            case "finish":
                yield from self._finish(state, request)
            case _:
                yield _client(state, request)

    def _running(self, state: State, worker: str) -> list[Job]:
        """Before 1.0, a worker could pick more than its limit, and kept the rest waiting."""
        handed = state.handed(worker)
        waiting = [] if self.modern else [job for job in handed if job.entrypoint == "serial"][1:]
        return [job for job in handed if job not in waiting]

    def _fits(self, state: State, worker: str, batch: tuple[Job, ...]) -> bool:
        own = [job for job in state.jobs if job.holder == worker and not job.orphan]
        if sum(job.entrypoint == CAPPED for job in {*own, *batch}) > CAP:
            return False
        if not self.modern:
            full = any(job.entrypoint == "serial" for job in (*own, *state.handed(worker)))
            return not (full and any(job.entrypoint == "serial" for job in batch))
        picked = [job.entrypoint for job in state.jobs if job.status == "picked" or job in batch]
        return len(batch) <= BATCH and all(
            picked.count(name) <= most for name, most in LIMITS.items() if most
        )

    def _poll(self, state: State, request: Action) -> Outcomes:
        worker = request.actor
        ready = [job for job in state.active() if job.due <= 0 and job.entrypoint in request["entrypoints"]]
        ready.sort(key=lambda job: -job.priority)
        # A worker's own stale job may be renewed by its poll, or left alone.
        owed = [job for job in ready if job.due < 0 and (worker, job.name) not in state.runs]
        owed = [] if state.calling else owed
        batches = [batch for size in range(len(ready), -1, -1) for batch in combinations(ready, size)]
        # This only puts the usual outcome first. From 1.0 to 1.2, the tightest limit also capped the batch.
        usual = 1 if self.modern and not self.fills and "serial" in request["entrypoints"] else BATCH
        for batch in sorted(batches, key=lambda batch: len(batch) > usual or any(not j.due for j in batch)):
            left = [job for job in owed if job not in batch]
            room = any(self._fits(state, worker, (*batch, job)) for job in left)
            jumped = any(
                _before(job, taken, state.jobs)
                and self._fits(state, worker, (*batch[:at], job, *batch[at + 1 :]))
                for job in left
                for at, taken in enumerate(batch)
            )
            if self._fits(state, worker, batch) and not jumped and not (room and (self.fills or not batch)):
                after, rule = state, self._why(state, request, ready, batch)
                for job in batch:
                    after = after.put(job, status="picked", holder=worker, orphan=False, due=TIMEOUT)
                names = tuple(job.name for job in batch)
                yield Outcome(after, rule=rule, then=request.but("start", jobs=names, rule=rule))

    def _why(self, state: State, request: Action, ready: list[Job], batch: tuple[Job, ...]) -> Rule:
        stale = [job for job in batch if job.status == "picked"]
        left = [job for job in ready if job not in batch]
        if any(job.due == 0 for job in ready):
            return EDGE
        if any((request.actor, job.name) in state.runs for job in ready):
            return OWN
        if request["stopping"] and len(ready) > 1:
            return DRAINS
        if any(job.priority > other.priority for job in stale for other in left):
            return ORDERS_STALE
        if stale:
            picked = [job.entrypoint for job in state.jobs if job.status == "picked"]
            return (
                RECLAIMS_FULL
                if any(picked.count(j.entrypoint) == LIMITS[j.entrypoint] for j in stale)
                else RECLAIMS
            )
        if left and len(batch) < BATCH and CAPPED in request["entrypoints"]:
            return BUSY
        if not batch:
            return FULL if left else NOT_DUE
        if any(LIMITS[job.entrypoint] for job in left) and len(batch) < BATCH:
            return CAPS
        return ORDERS if left else PICKS

    def _heartbeat(self, state: State, worker: str) -> Outcomes:
        picked = [job for job in state.handed(worker) if job.status == "picked"]
        own = [job for job in picked if job.holder == worker]
        for renewed in (picked, own) if own != picked else (own,):
            after = state
            for job in renewed:
                after = after.put(job, due=TIMEOUT)
            yield Outcome(after, OK, BEATS if own == picked else UNFENCED)

    def _finish(self, state: State, request: Action) -> Outcomes:
        job, how = state.job(request["job"]), request["how"]
        if job is None or job not in self._running(state, request.actor):
            yield Outcome(state, {"error": "not running"}, GONE)
            return
        state = state._replace(runs=tuple(run for run in state.runs if run != (request.actor, job.name)))
        if job.status in ENDINGS.values():
            yield Outcome(state, OK, GONE)
            return
        if how == "retry":
            changes = {"status": "queued", "due": DELAY, "holder": None, "orphan": False}
            after, rule = state.put(job, retried=True, **changes), RETRIES
        elif how == "raise" and self.modern and job.entrypoint == HOLDS:
            after, rule = _ended(state, job, "failed"), PARKS
        else:
            after, rule = (
                _ended(state, job, ENDINGS[how]),
                {"return": ENDS, "raise": FAILS}.get(how, INTERRUPTS),
            )
        yield Outcome(after, OK, rule if job.holder == request.actor else UNFENCED)
        if job.holder != request.actor:
            yield Outcome(state, OK, UNFENCED)
        if job.doomed:
            yield Outcome(_ended(state, job, "canceled"), OK, CANCELS)

    def view(self, state: State) -> Any:
        ended = [job for job in state.jobs if job.status in ENDINGS.values()]
        queue = [
            {
                "job": job.name,
                "status": job.status,
                "holder": job.holder,
                "due": job.due,
                "retried": job.retried,
            }
            for job in sorted(state.jobs)
            if job not in ended
        ]
        return {"queue": queue, "ended": sorted(job.status for job in ended)}

    def deadlines(self, state: State) -> Mapping[str, int]:
        kinds = {"queued": "delay", "picked": "heartbeat"}
        timed = (job for job in state.active() if job.due >= 0 and job.entrypoint != CAPPED)
        return {f"{job.name}'s {kinds[job.status]}": job.due for job in timed}

    def elapse(self, state: State, seconds: int) -> State:
        return state._replace(
            jobs=tuple(job._replace(due=max(PAST, job.due - seconds)) for job in state.jobs)
        )

    def crashed(self, state: State, actor: str | None) -> State:
        dead = {actor} if actor else {*WORKERS, "client"}
        jobs = tuple(job._replace(orphan=True) if job.holder in dead else job for job in state.jobs)
        return State(jobs, tuple(run for run in state.runs if run[0] not in dead), state.calling - dead)

    def abandoned(self, state: State, step: Action) -> Iterator[State]:
        runs = tuple(run for run in state.runs if run != (step.actor, step.get("job")))
        state = State(state.jobs, runs, state.calling - {step.actor})
        job = state.job(step["job"]) if step.verb == "cancel" else None
        yield state.put(job, doomed=True) if job else state

    def retry(self, state: State, request: Action) -> Action | None:
        job = state.job(request.get("job"))
        ended = request.verb == "enqueue" and job is not None and job not in state.active()
        return request if request.actor == "client" and not ended else None

    def recover(self, state: State) -> Action | None:
        for worker in WORKERS:
            for job in self._running(state, worker):
                return Action("finish", worker, job=job.name, how="return")
        if not (active := state.active()):
            return None
        if wait := max(job.due for job in active) - PAST:
            return Action("clock", seconds=wait)
        # Before 1.0, a worker's limit also counts what it picked and never heard of.
        return poll(
            "a" if self.modern or all(j.holder != "a" or j.orphan for j in active) else "b",
            active[0].entrypoint,
        )
