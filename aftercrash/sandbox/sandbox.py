"""One real target with its store: call it, watch it, kill it, copy what it stored, and put that back."""

from __future__ import annotations

import errno
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aftercrash.api.adapter import Adapter
from aftercrash.api.context import EPOCH, Context
from aftercrash.api.contract import Action
from aftercrash.api.store import Store
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.sandbox import limits
from aftercrash.sandbox.call import Call
from aftercrash.sandbox.files import folder, seccomp
from aftercrash.sandbox.files.disk import Disk, torn
from aftercrash.sandbox.files.leftovers import Leftovers, Living
from aftercrash.sandbox.files.sqlite_copies import Copies
from aftercrash.sandbox.fork_server import Caller, ForkServer
from aftercrash.sandbox.image import Image
from aftercrash.sandbox.loop import Loop
from aftercrash.sandbox.memory import Memory
from aftercrash.sandbox.points import WORLD, Namer
from aftercrash.sandbox.postgres.proxy import Proxy
from aftercrash.sandbox.stop import Stop
from aftercrash.sandbox.watchdog import Durations, Hung, Watchdog
from aftercrash.targets import Installed
from aftercrash.targets.cache import cache_dir
from aftercrash.traces.trace import TORN_WRITE

if TYPE_CHECKING:
    from aftercrash.sandbox.postgres.server import Server

START_PATIENCE = 120
DRAIN = 0.5
STILL_CONNECTED = "PostgreSQL did not close the connections of a killed process"


class Sandbox:
    def __init__(self, adapter: Adapter, installed: Installed, backend: str, server: Server | None) -> None:
        self.adapter, self.server = adapter, server
        self.memory, self.patience = Memory.of(adapter), adapter.patience
        self.seconds_waited = 0.0
        """For the target's calls, in all."""
        self.watched = False
        self.memo: dict[str, Any] = {}
        self.now = 0
        self.disk: Disk | None = None
        self.callers: list[Caller] = []
        self._listeners: list[int] = []
        self._files: folder.Files = {}
        self._fresh = self._heedful = True
        self._disturbed = False
        """A fault has struck in this trace, so a new file in HOME or TMPDIR may be one that it stranded."""
        self._loop, self._durations = Loop(), Durations()
        with ExitStack() as stack:
            self.database = server.database() if server else None
            self.proxy = Proxy(self._loop, self.database.address) if self.database else None
            if self.database and self.proxy:
                stack.callback(self.database.close)
                stack.callback(self.proxy.close)
            self.host = ForkServer(self._loop)
            stack.callback(self.host.close)
            stack.callback(self._forget_processes)
            stack.callback(self.follow_syncs, False)
            self.copies = Copies(str(self.host.guarded.folder))
            stack.callback(self.copies.close)
            self._boot(installed, backend)
            self.close = stack.pop_all().close

    def _boot(self, installed: Installed, backend: str) -> None:
        root, cache = self.host.guarded.folder, Path(installed.cache or cache_dir() / "drivers")
        self.data = str(root / "data")
        store, world = root / "data/store", root / "data/world"
        for made in (store, world, cache):
            made.mkdir(parents=True, exist_ok=True)
        self._clock = root / "clock"
        self._clock.touch()
        self._write_clock(EPOCH)
        self.namer = Namer(self.adapter, self.data, [f"{self.host.user_folder}/tmp", str(cache.resolve())])
        options = dict(self.adapter.options)
        self.store = Store(backend, installed.version, store, world, options, self.copies.open)
        dsn = self.database.url(self.proxy.port) if self.database and self.proxy else ""
        ctx = Context(
            backend, installed.version, store, world, dsn, self._clock, cache, sys.executable, options
        )
        self.host.boot(self.adapter, installed, ctx)
        self._wait_long(lambda: not self.host.verbs, HarnessError, "the driver did not load")
        self._leftovers = Leftovers(str(self.host.user_folder), self._living)

    def call(self, request: Action) -> Call:
        if request.verb not in self.host.verbs and request.verb != "setup":
            arguments = "".join(f", {name}" for name in request.args)
            raise HarnessError(f"the driver lacks a method; write `def {request.verb}(self{arguments})`")
        self._sort_leftovers()
        self.callers = [caller for caller in self.callers if caller.alive]
        idle = [caller for caller in self.callers if not caller.call]
        anyone = not self.memory.keeps_connections
        fitting = [each for each in idle if each.actor == request.actor]
        fitting += [each for each in idle if anyone or each.actor is None]
        caller = fitting[0] if fitting else self._fork()
        caller.actor, self._fresh = request.actor, False
        return caller.start(request, self.memo)

    def ask(self, verb: str) -> Any:
        """Call one of the driver's own methods, which no fault touches."""
        call = self.call(Action(verb))
        self._wait_long(lambda: call.answer is None, HarnessError, f"the driver's {verb} failed")
        if call.raised:
            raise HarnessError(f"the driver's {verb} raised:\n{call.traceback}")
        self.remember(call)
        return call.reply

    def remember(self, call: Call) -> None:
        """Keep what a finished call wrote in its memo, and nothing that an overlapping call has replaced."""
        if call.answer and (memo := call.answer.get("memo", call.memo)) != call.memo:
            changed = {key: value for key, value in memo.items() if (key, value) not in call.memo.items()}
            self.memo = {
                key: value for key, value in self.memo.items() if key in memo or key not in call.memo
            } | changed

    def stops(self, call: Call, waiting: Callable[[], bool], may_block: bool, named: bool) -> Iterator[Stop]:
        """Run the target while `waiting`, or until it is blocked, and yield it at each point if `named`.

        The last point is the reply to `call`, if that has come.
        """
        started, verb, is_new = time.monotonic(), call.request.verb, not call.has_begun
        call.has_begun = True
        try:
            for stop in self._run(waiting, may_block, named, self._durations.usual(verb) if may_block else 0):
                stop.join(self._owner(stop, call))
                if (
                    call.full_file
                    and isinstance(stop, seccomp.FileStop)
                    and (stop.kind, stop.file) == ("write", call.full_file)
                ):
                    call.full_file = ""
                    stop.fail(errno.ENOSPC)
                else:
                    yield stop
        finally:
            self.seconds_waited += time.monotonic() - started
        if call.answer:
            if is_new and not may_block:
                self._durations.note(verb, time.monotonic() - started)
            (reply := Stop()).join(call)
            yield reply

    def poll_answers(self) -> None:
        for caller in self.callers:
            caller.poll()

    def _owner(self, stop: Stop, driven: Call) -> Call:
        """The call whose own processes made a stop. What a daemon does belongs to the call that is driven."""
        others = [caller for caller in self.callers if caller.call and caller.call is not driven]
        if not others or stop.is_made_by([driven.pid]):
            return driven
        owners = (caller.call for caller in others if stop.is_made_by(caller.processes()))
        return next(owners, None) or driven

    def _run(
        self, waiting: Callable[[], bool], may_block: bool, named: bool, usual: float = 0
    ) -> Iterator[Stop]:
        self._heedful = named or self.disk is not None
        watchdog = Watchdog(self.patience, may_block, usual)
        while waiting():
            first = self.proxy.next_stop() if self.proxy and self.proxy.watched else None
            for stop in (first,) if first else self._loop.turn(watchdog.until_next_look()):
                if self._heedful and self.namer.name(stop):
                    watchdog.note_point(stop.kind)
                    yield stop
                if stop.taken:
                    self._disturbed = True
                else:
                    self.let_go(stop)
            if not watchdog.until_next_look() and waiting():
                try:
                    if watchdog.look(self.host.guarded.processes(), self._owes_nothing):
                        return
                except Hung:
                    self.kill()
                    raise

    def wait(self, waiting: Callable[[], bool], may_block: bool = False) -> None:
        for _ in self._run(waiting, may_block, named=False):
            pass

    def let_go(self, stop: Stop) -> None:
        # A file that is synced elsewhere may be moved into the store later.
        if self.disk and isinstance(stop, seccomp.FileStop) and stop.file[:1] in ("", "/"):
            with suppress(FileNotFoundError, ProcessLookupError):
                self.disk.note(stop)
        stop.go()

    def watch(self, wanted: bool) -> None:
        """Choose whether the target stops at points. A running target can't change, so it is killed."""
        if wanted != self.watched:
            self.kill()
            self.watched = wanted
            if self.proxy:
                self.proxy.watched = wanted

    def follow_syncs(self, wanted: bool) -> None:
        if self.disk:
            self.disk.close()
        self.disk = Disk(str(self.store.path)) if wanted else None

    def kill(self) -> None:
        """SIGKILL the target's whole process tree, and wait until the database has seen it go."""
        if not self._fresh or self.callers:
            self._sort_leftovers()
            self.host.guarded.kill(self.host.mortals)
            self._forget_processes()
        self._end_connections()
        self._fresh = True

    def kill_caller(self, call: Call, stop: Stop) -> bool:
        """SIGKILL one caller. Returns whether any helper of the target lives on, and may finish its work."""
        self._disturbed = True
        for caller in self.callers:
            if caller.pid == call.pid and caller.alive:
                with suppress(ProcessLookupError):
                    os.kill(caller.pid, signal.SIGKILL)
                caller.close()
        with limits.time_limit(limits.HOUSEKEEPING, Unavailable, "a killed caller did not go away"):
            while call.pid in self.host.mortals():
                time.sleep(0.0003)
        helpers = self._helpers()
        # One turn tells the proxy whose connections died, before the held message could be passed on.
        for other in self._loop.turn(0):
            other.go()
        self.let_go(stop)
        if helpers:
            self.wait(lambda: True, may_block=True)
        elif self.proxy:
            self._wait_long(self.proxy.draining, Unavailable, STILL_CONNECTED)
        return bool(helpers)

    def empty(self) -> None:
        """Start again from nothing, through the driver's own set-up."""
        self._let_go_of_store()
        self._restore_leftovers({})
        self.follow_syncs(False)
        folder.restore(f"{self.data}/store", {})
        folder.restore(f"{self.data}/world", {})
        if self.database:
            # A living target must learn of that before its set-up, and not in the middle of it.
            self._end_connections()
            self.database.wipe()
        self.memo = {}
        self._write_clock(EPOCH)
        self.ask("setup")
        self._leftovers.sort_new(after_setup=True)
        if self.memory.keeps_connections:
            self.kill()
        if self.database:
            self.database.learn()

    def capture(self, lost: str = "", stop: Stop | None = None) -> Image:
        """What a kill would leave now, or with `lost`, what that form of power loss would."""
        files = self._files = folder.capture(self.data, self._files)
        if lost == TORN_WRITE:
            if (
                isinstance(stop, seccomp.FileStop)
                and stop.kind == "write"
                and not stop.path.startswith(WORLD)
            ):
                files = torn(files, stop.file.removeprefix(self.data), stop)
        elif lost and self.disk:
            world = {path: entry for path, entry in files.items() if path.startswith("/world")}
            files = self.disk.left(lost, "/store") | world
        if not any(caller.call for caller in self.callers):
            self._sort_leftovers()
        rows = self.database.rows() if self.database else None
        return Image(files, rows, self.memo, self.now, self._leftovers.capture())

    def outline(self) -> Hashable:
        """The name and size of each file, and of each table."""
        files = ((self.namer.canonical(path), status.st_size) for path, status in folder.walk(self.data))
        tables = self.database.rows().tables if self.database else ()
        leftovers = map(self.namer.canonical, self._leftovers.capture())
        return frozenset(files), frozenset(leftovers), *(len(rows) for _, rows in tables)

    def restore(self, image: Image, age: int = 0) -> None:
        self._let_go_of_store()
        self._restore_leftovers(image.leftovers)
        self.follow_syncs(False)
        folder.restore(self.data, image.files, age)
        if self.database and image.rows is not None:
            self.database.restore(image.rows)
        self.memo = image.memo
        self._write_clock(image.now)

    def set_clock(self, now: int) -> None:
        """Let time pass, which also ages the trace's files in HOME and TMPDIR."""
        if now > self.now:
            self._leftovers.grow_older(now - self.now)
        self._write_clock(now)

    def read(self) -> Any:
        self.store.memo, self.store.now = self.memo, self.now
        self.store._connection = self.database.connection if self.database else None
        with limits.time_limit(max(self.patience, START_PATIENCE), HarnessError, "the reader did not return"):
            return self.adapter.read(self.store)

    def _end_connections(self) -> None:
        if proxy := self.proxy:
            for link in proxy.links:
                link.hang_up()
            if not proxy.drain(DRAIN) and self.database:
                self.database.drain()
                if not proxy.drain(limits.HOUSEKEEPING):
                    raise Unavailable(f"{STILL_CONNECTED} within {limits.HOUSEKEEPING:g} s")

    def _write_clock(self, now: int) -> None:
        if now != self.now:
            self.now = now
            # In place and at one width, so that a reader never sees an empty file.
            file = os.open(self._clock, os.O_WRONLY)
            os.write(file, b"%10d" % now)
            os.close(file)
            if self.server and self.adapter.database_clock:
                self.server.set_clock(now)

    def _sort_leftovers(self) -> None:
        self._disturbed |= any(caller.call or caller.raised for caller in self.callers)
        if not self._disturbed:
            self._leftovers.sort_new()

    def _restore_leftovers(self, files: folder.Files) -> None:
        if not self._fresh and self._leftovers.would_lose(files):
            self._sort_leftovers()
            if self._leftovers.would_lose(files):
                self.kill()
        self._leftovers.restore(files)
        self._disturbed = False

    def _living(self) -> Living:
        daemons = () if self.memory.keeps_state else self._helpers()
        return Living([caller.pid for caller in self.callers], daemons, self.host.fixtures)

    def _helpers(self) -> set[int]:
        """The living processes that the target has started, such as a daemon."""
        return set(self.host.mortals()) - {caller.pid for caller in self.callers}

    def _wait_long(self, waiting: Callable[[], bool], kind: type[Exception], complaint: str) -> None:
        """Wait for work that is no step. It may be slow where no step is, and a hang in it is no finding."""
        usual, self.patience = self.patience, max(self.patience, START_PATIENCE)
        try:
            self.wait(waiting)
        except Hung as hung:
            raise kind(f"{complaint}: {hung}") from None
        finally:
            self.patience = usual

    def _owes_nothing(self) -> bool:
        """Whether the target waits neither for the harness nor for a database server that is at work."""
        owed = self.proxy.owed() if self.proxy else 0
        return (not owed or not self.database or owed <= self.database.blocked()) and self._loop.idle()

    def _let_go_of_store(self) -> None:
        """Do the cheapest thing that stands for a restart."""
        if self.memory.keeps_state or any(caller.call or caller.raised for caller in self.callers):
            self.kill()
        elif self.memory.keeps_connections:
            started = [caller for caller in self.callers if caller.alive and caller.actor is not None]
            calls = [caller.start(Action("close"), self.memo) for caller in started]
            self._wait_long(
                lambda: any(call.answer is None for call in calls), HarnessError, "the driver's close failed"
            )
            for caller, call in zip(started, calls, strict=True):
                caller.actor = None
                if call.is_slip:
                    raise HarnessError(f"the driver's close raised:\n{call.traceback}")
            if any(caller.raised for caller in started):
                self.kill()

    def _fork(self) -> Caller:
        caller, listeners = self.host.fork(self.watched and not seccomp.missing())
        self.callers.append(caller)
        for listener in listeners:
            seccomp.tune(listener)
            self._listeners.append(listener)
            self._loop.add(listener, partial(self._hear, listener))
        return caller

    def _hear(self, listener: int, events: int) -> Stop | None:
        if events & select.POLLIN:
            return seccomp.receive(listener, self._heedful)
        self._loop.remove(listener)
        return None

    def _forget_processes(self) -> None:
        for caller in self.callers:
            caller.close()
        for listener in self._listeners:
            self._loop.remove(listener)
            os.close(listener)
        self.callers, self._listeners = [], []
