"""The harness's end of the fork server: it starts callers in the target's interpreter, and calls them."""

from __future__ import annotations

import inspect
import json
import os
import select
import socket
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aftercrash.api.adapter import Adapter
from aftercrash.api.context import Context
from aftercrash.api.contract import Action
from aftercrash.errors import HarnessError, Unavailable
from aftercrash.sandbox import limits
from aftercrash.sandbox.call import Call
from aftercrash.sandbox.files import seccomp
from aftercrash.sandbox.guarded import Guarded
from aftercrash.sandbox.inside import host
from aftercrash.sandbox.inside.guardian import descendants
from aftercrash.sandbox.loop import Loop
from aftercrash.targets import Installed

LONGEST_REPLY = 16 << 20


def _absolute(folders: str) -> str:
    """A search path that means the same in the target's current folder as in ours."""
    return os.pathsep.join(
        each if each.startswith("$") else str(Path(each).absolute())
        for each in folders.split(os.pathsep)
        if each
    )


class Caller:
    """A process that runs one call at a time, for one actor."""

    def __init__(self, channel: socket.socket, pid: int, loop: Loop) -> None:
        self.channel, self.pid, self.loop = channel, pid, loop
        self.actor: str | None = None
        self.call: Call | None = None
        self.alive = True
        self.raised = False
        """A call of it has raised, and may have left something open that `close` can't reach."""
        self._received = b""
        loop.add(channel.fileno(), self._receive)

    def start(self, request: Action, memo: dict[str, Any]) -> Call:
        call = self.call = Call(request, self.pid, memo)
        message = {"verb": request.verb, "actor": request.actor, "args": request.args, "memo": memo}
        try:
            self.channel.sendall(json.dumps(message).encode() + b"\n")
        except ConnectionError:
            self._receive(0)
        except TimeoutError:
            raise Unavailable(
                f"the driver's process did not take a request within {limits.HOUSEKEEPING:g} s"
            ) from None
        return call

    def poll(self) -> None:
        """Take in an answer that has come, and leave everything else as it stands."""
        waiting = select.poll()
        while self.call and self.alive:
            waiting.register(self.channel, select.POLLIN)
            if not waiting.poll(0):
                return
            self._receive(0)

    def processes(self) -> list[int]:
        """It and its children, less any daemon: one that has a session of its own serves every caller."""
        own = []
        for pid in (self.pid, *descendants(self.pid)):
            with suppress(ProcessLookupError):
                if os.getsid(pid) == os.getsid(self.pid):
                    own.append(pid)
        return own

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self.loop.remove(self.channel.fileno())
            self.channel.close()

    def _receive(self, events: int) -> None:
        try:
            data = self.channel.recv(1 << 18)
        except ConnectionError:
            data = b""
        self._received += data
        if len(self._received) > LONGEST_REPLY:
            raise HarnessError(f"the driver's reply is over the limit of {LONGEST_REPLY >> 20} MiB")
        if not data:
            self.close()
            self._received = b'{"raised": "ProcessExit", "message": "the process ended in the call"}\n'
        if self.call and self._received.endswith(b"\n"):
            answer = self.call.answer = json.loads(self._received)
            self.call.answered_at = time.monotonic()
            self.call, self._received = None, b""
            self.raised |= "raised" in answer


class ForkServer:
    """The target's process tree, in a private folder with a private HOME."""

    def __init__(self, loop: Loop) -> None:
        self.loop = loop
        self.output = b""
        """The end of what the target has printed."""
        self._printed, printing = os.pipe()
        self._control, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._far = far.fileno()
        with far:
            self.guarded = Guarded(output=printing, pass_fds=[self._far])
        os.close(printing)
        self.user_folder = self.guarded.folder / "user"
        """Holds the target's HOME and TMPDIR."""
        loop.add(self._printed, self._keep_output)
        self._pid = 0
        self.fixtures: set[int] = set()
        """The processes that the driver's `preload` started."""
        self.verbs: frozenset[str] = frozenset()

    def boot(self, adapter: Adapter, installed: Installed, ctx: Context) -> None:
        folder = self.user_folder
        for name in ("home", "tmp"):
            (folder / name).mkdir(parents=True)
        env = {}
        if (libraries := os.environ.get("LD_LIBRARY_PATH")) and not installed.spec:
            env["LD_LIBRARY_PATH"] = _absolute(libraries)
        path = [
            *installed.bin_path,
            os.path.dirname(installed.python),
            _absolute(os.environ.get("PATH", os.defpath)),
        ]
        env |= {"HOME": f"{folder}/home", "TMPDIR": f"{folder}/tmp", "PATH": os.pathsep.join(path)}
        env |= {"LANG": "C.UTF-8", "TZ": "UTC", "DO_NOT_TRACK": "1", "PYTHONHASHSEED": "0"}
        if installed.sys_path:
            env["PYTHONPATH"] = os.pathsep.join(installed.sys_path)
        # With -c, the host's own folder stays off the path. The current folder is the empty HOME.
        script = f"import runpy; runpy.run_path({host.__file__!r}, run_name='__main__')"
        command = [installed.python, "-c", script, str(self._far)]
        self._pid = self.guarded.start(
            command, env=env | dict(adapter.env), cwd=env["HOME"], pass_fds=[self._far]
        )
        driver = adapter.driver
        fields = asdict(ctx)
        orders = {
            "driver": str(Path(inspect.getfile(driver) if isinstance(driver, type) else driver).resolve()),
            "class": driver.__name__ if isinstance(driver, type) else "Driver",
            "package": installed.package,
            "beside": installed.beside,
            "ctx": fields,
            "paths": [name for name, value in fields.items() if isinstance(value, Path)],
            "seccomp": seccomp.SECCOMP,
            "filter": seccomp.program().hex(),
        }
        self._control.send(json.dumps(orders, default=str).encode())
        self.loop.add(self._control.fileno(), lambda events: self._booted(installed))

    def _booted(self, installed: Installed) -> None:
        self.loop.remove(self._control.fileno())
        try:
            greeting = json.loads(self._control.recv(1 << 20))
        except (ValueError, ConnectionError):
            greeting = {"traceback": self.output.decode(errors="replace")}
        if "verbs" not in greeting:
            raise HarnessError(f"the driver did not load:\n{greeting['traceback'].rstrip()}")
        origin = greeting["origin"]
        if (
            origin
            and installed.package_dir
            and not Path(origin).resolve().is_relative_to(Path(installed.package_dir).resolve())
        ):
            raise HarnessError(
                f"the driver imported {origin}, which is not the target in {installed.package_dir}"
            )
        self.verbs, self.fixtures = frozenset(greeting["verbs"]), {*self.guarded.processes()} - {self._pid}

    def mortals(self) -> list[int]:
        """The processes that a crash kills: all but the fork server, and each fixture with its children."""
        return [pid for pid in descendants(self.guarded.pid, skip=self.fixtures) if pid != self._pid]

    def fork(self, watched: bool) -> tuple[Caller, list[int]]:
        """A new caller, and its seccomp listener if it is watched."""
        near, far = socket.socketpair()
        near.settimeout(limits.HOUSEKEEPING)
        try:
            with far:
                socket.send_fds(self._control, [b"w" if watched else b"u"], [far.fileno()])
            pid, listeners, _, _ = socket.recv_fds(near, 32, 1)
            return Caller(near, int(pid), self.loop), listeners
        except TimeoutError:
            near.close()
            raise Unavailable(
                f"the driver's process did not fork within {limits.HOUSEKEEPING:g} s. "
                "Its `preload` must start no thread"
            ) from None
        except (ValueError, ConnectionError):
            near.close()
            raise HarnessError(
                f"the driver's process ended: {self.output.decode(errors='replace')}"
            ) from None

    def close(self) -> None:
        try:
            self.guarded.close()
        finally:
            self._control.close()
            os.close(self._printed)

    def _keep_output(self, events: int) -> None:
        if not (data := os.read(self._printed, 1 << 16)):
            raise HarnessError("the guardian of the target's processes was killed")
        self.output = (self.output + data)[-2000:]
