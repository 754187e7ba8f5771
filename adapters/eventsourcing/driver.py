"""Drives three applications of the eventsourcing library: one of runs, one with a log, and its follower."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, DomainEvent, event
from eventsourcing.persistence import IntegrityError
from eventsourcing.system import Follower, NotificationLogReader

if TYPE_CHECKING:
    from aftercrash import Context

Reply = dict[str, Any]
RUN = uuid5(NAMESPACE_URL, "run")


class Run(Aggregate):  # type: ignore[misc]
    INITIAL_VERSION = 0

    @staticmethod
    def create_id() -> UUID:
        return RUN

    @event("Created")  # type: ignore[untyped-decorator]
    def __init__(self, status: str) -> None:
        self.status = status

    @event("Updated")  # type: ignore[untyped-decorator]
    def update(self, status: str) -> None:
        self.status = status


def _record(kind: Any) -> Any:
    """Earlier releases make each event a dataclass themselves."""
    return kind if "__dataclass_fields__" in vars(kind) else dataclass(frozen=True)(kind)


@_record
class Entry(DomainEvent):  # type: ignore[misc]
    entry: dict[str, Any]


@_record
class Counted(DomainEvent):  # type: ignore[misc]
    producer: str


def _event(kind: Any, originator: UUID, version: int, **fields: Any) -> Any:
    return kind(
        originator_id=originator, originator_version=version, timestamp=kind.create_timestamp(), **fields
    )


class Runs(Application):  # type: ignore[misc]
    env = {"AGGREGATE_CACHE_MAXSIZE": "10"}
    snapshotting_intervals = {Run: 2}


class Log(Application):  # type: ignore[misc]
    pass


class Copies(Follower):  # type: ignore[misc]
    """Copies each entry under a new id, so only the library's tracking keeps it from copying one twice."""

    pull_section_size = 3

    def policy(self, domain_event: Any, processing_event: Any) -> None:
        if isinstance(domain_event, Entry):
            processing_event.collect_events(_event(Entry, uuid4(), 1, entry=domain_event.entry))


def _open(kind: Any, ctx: Context, create: bool = False) -> Any:
    env = {
        "PERSISTENCE_MODULE": "eventsourcing.sqlite",
        "SQLITE_DBNAME": f"{ctx.store}/{kind.name.lower()}.sqlite",
    }
    if ctx.backend == "postgresql":
        url = urlsplit(ctx.dsn)
        env = {
            "PERSISTENCE_MODULE": "eventsourcing.postgres",
            "POSTGRES_DBNAME": url.path[1:],
            "POSTGRES_HOST": str(url.hostname),
            "POSTGRES_PORT": str(url.port),
            "POSTGRES_USER": str(url.username),
            "POSTGRES_PASSWORD": url.password or "none",
            "POSTGRES_POOL_SIZE": "1",
        }
    return kind(env | {"CREATE_TABLE": "yes" if create else "no"})


def _saving(save: Callable[[], object], reply: Reply) -> Reply:
    try:
        save()
    except IntegrityError:
        return {"error": "conflict"}
    return reply


class Driver:
    @staticmethod
    def preload(ctx: Context) -> None:
        __import__("eventsourcing.postgres" if ctx.backend == "postgresql" else "eventsourcing.sqlite")

    @staticmethod
    def setup(ctx: Context) -> None:
        runs, *others = (_open(kind, ctx, create=True) for kind in (Runs, Log, Copies))
        runs.save(Run("created"))
        for application in (runs, *others):
            application.close()

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx

    @cached_property
    def runs(self) -> Any:
        return _open(Runs, self.ctx)

    @cached_property
    def log(self) -> Any:
        return _open(Log, self.ctx)

    @cached_property
    def copies(self) -> Any:
        follower = _open(Copies, self.ctx)
        follower.follow(Log.name, self.log.notification_log)
        return follower

    def update(self, operation: str, expected: int, status: str) -> Reply:
        run = self.runs.repository.get(RUN, version=expected)
        run.update(status)
        return _saving(lambda: self.runs.save(run), {"revision": run.version})

    def read(self) -> Reply:
        run = self.runs.repository.get(RUN)
        return {"revision": run.version, "status": run.status}

    def append(self, id: str, written: int, type: str, occurred_at: int, large: bool) -> Reply:
        producer = self.ctx.actor
        entry = {"id": id, "type": type, "producer": producer, "occurred_at": occurred_at}
        # The event that can conflict goes last, so that a conflict must undo the other.
        counted = _event(Counted, uuid5(NAMESPACE_URL, producer), written + 1, producer=producer)
        return _saving(
            lambda: self.log.save(_event(Entry, uuid4(), 1, entry=entry), counted), {"stored": True}
        )

    def _entries(self, start: int, page: int) -> list[tuple[int, Any]]:
        notifications = NotificationLogReader(self.log.notification_log, page).read(start=start)
        events = ((each.id, self.log.mapper.to_domain_event(each)) for each in notifications)
        return [(position, each.entry) for position, each in events if isinstance(each, Entry)]

    def catch_up(self, after: int, page: int) -> Reply:
        cursor = self._entries(1, 10)[after - 1][0] if after else 0
        return {"events": [entry for _, entry in self._entries(cursor + 1, page)]}

    def publish(self) -> Reply:
        return _saving(lambda: self.copies.pull_and_process(Log.name), {"ok": True})
