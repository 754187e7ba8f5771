"""The fork server in the target's interpreter. It imports the driver once, and forks a caller on request."""

from __future__ import annotations

import ctypes
import gc
import importlib
import json
import os
import signal
import socket
import sys
import traceback
import types
from collections.abc import Awaitable
from pathlib import Path
from typing import Any

ADAPTER = "_adapter"
PR_SET_NO_NEW_PRIVS = 38
SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE_RECV = 1, 8, 32


def install_filter(syscall: int, program: bytes) -> int:
    """Hand this process's durable operations, and its children's, to the listener that is returned."""

    class Program(ctypes.Structure):
        _fields_ = (("length", ctypes.c_ushort), ("code", ctypes.c_char_p))

    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    loaded = Program(len(program) // 8, program)
    # Without WAIT_KILLABLE_RECV, a signal would repeat a point.
    listener = libc.syscall(syscall, SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE_RECV, ctypes.byref(loaded))
    if listener < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(listener)


def load(file: Path, package: str) -> types.ModuleType:
    """Import a file under a private package name, so that it shadows nothing.

    Its relative imports reach each package around it. Their `__init__.py` is not run, since those belong
    to the harness's side and may import aftercrash.
    """
    folders = [file.parent]
    while all((each / "__init__.py").is_file() for each in (folders[0], folders[0].parent)):
        folders.insert(0, folders[0].parent)
    for folder in folders:
        if folder != folders[0]:
            package += f".{folder.name}"
        sys.modules[package] = types.ModuleType(package)
        sys.modules[package].__path__ = [str(folder)]
    return importlib.import_module(f"{package}.{file.stem}")


def is_slip(error: BaseException, folder: Path) -> bool:
    """Whether an exception is a mistake in the adapter's own code, and says nothing about the target."""
    frame = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
    if frame.f_globals.get("__name__", "").partition(".")[0] in (ADAPTER, "__main__"):
        return isinstance(error, NameError | AttributeError | TypeError | ImportError | SyntaxError)
    # A file beside the driver may be a helper or the target, whose damaged data can cause a TypeError.
    beside = Path(frame.f_code.co_filename).parent == folder
    return beside and isinstance(error, NameError | ImportError | SyntaxError)


def describe(error: BaseException, folder: Path) -> dict[str, Any]:
    return {
        "raised": type(error).__name__,
        "message": str(error)[:300],
        "traceback": "".join(traceback.format_exception(error, limit=-6))[-3000:],
        "slip": is_slip(error, folder),
    }


class Caller:
    """Serves calls to one driver, which it starts at the first of them."""

    def __init__(self, driver_class: Any, ctx: Any, folder: Path) -> None:
        self.driver_class, self.ctx, self.folder = driver_class, ctx, folder
        self.driver: Any = None
        self.loop: Any = None

    def serve(self, channel: socket.socket) -> None:
        for line in channel.makefile("rb"):
            request = json.loads(line)
            self.ctx.actor, self.ctx.memo = request["actor"], request["memo"]
            try:
                reply = self.finish(self.call(request["verb"], request["args"]))
            except (Exception, SystemExit) as error:
                answer = json.dumps(describe(error, self.folder))
            else:
                try:
                    answer = json.dumps({"reply": reply, "memo": self.ctx.memo})
                except (TypeError, ValueError) as error:
                    advice = TypeError(f"{error}; a reply and ctx.memo must be JSON data")
                    answer = json.dumps(
                        describe(advice.with_traceback(error.__traceback__), self.folder) | {"slip": True}
                    )
            if self.ctx.broken:
                answer = json.dumps(describe(self.ctx.broken, self.folder) | {"slip": True})
            channel.sendall(answer.encode() + b"\n")

    def call(self, verb: str, args: dict[str, Any]) -> Any:
        if verb == "setup":
            return getattr(self.driver_class, "setup", lambda ctx: None)(self.ctx)
        if verb == "close":
            driver, self.driver = self.driver, None
            return driver and driver.close()
        if self.driver is None:
            self.driver = self.driver_class(self.ctx)
        return getattr(self.driver, verb)(**args)

    def finish(self, result: Any) -> Any:
        if not isinstance(result, Awaitable):
            return result
        if self.loop is None:
            import asyncio

            self.loop = asyncio.new_event_loop()
        return self.loop.run_until_complete(result)


def prepare(orders: dict[str, Any]) -> Caller:
    file = Path(orders["driver"])
    sys.path[:] = filter(None, [*sys.path, orders["beside"], str(file.parent)])
    fields = {key: Path(value) if key in orders["paths"] else value for key, value in orders["ctx"].items()}
    ctx = load(Path(__file__).parents[2] / "api/context.py", "_harness").Context(**fields)
    driver_class = getattr(load(file, ADAPTER), orders["class"])
    getattr(driver_class, "preload", lambda ctx: None)(ctx)
    return Caller(driver_class, ctx, file.parent)


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    control.set_inheritable(False)
    orders = json.loads(control.recv(1 << 20))
    try:
        caller = prepare(orders)
    except (Exception, SystemExit) as error:
        control.send(json.dumps(describe(error, Path())).encode())
        return
    origin = getattr(sys.modules.get(orders["package"]), "__file__", None)
    control.send(json.dumps({"origin": origin, "verbs": dir(caller.driver_class)}).encode())
    gc.freeze()
    guardian = load(Path(__file__).with_name("guardian.py"), "_harness")
    guardian.keep_reaping()
    while True:
        watched, descriptors, _, _ = socket.recv_fds(control, 1, 1)
        if not watched:
            return
        with socket.socket(fileno=descriptors[0]) as channel:
            if os.fork() == 0:
                try:
                    guardian.handle_reaping_signals(signal.SIG_DFL)
                    control.close()
                    channel.set_inheritable(False)
                    listeners = (
                        [install_filter(orders["seccomp"], bytes.fromhex(orders["filter"]))]
                        if watched == b"w"
                        else []
                    )
                    socket.send_fds(channel, [str(os.getpid()).encode()], listeners)
                    for listener in listeners:
                        os.close(listener)
                    caller.serve(channel)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    main()
