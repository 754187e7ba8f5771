"""Finds a target's durable file operations by seccomp user notification, with no change to the target.

Stores through a memory mapping make no system call, so they are reported and not seen.
"""

from __future__ import annotations

import ctypes
import errno
import mmap
import os
import struct
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from aftercrash.sandbox import bpf
from aftercrash.sandbox.bpf import MACHINE
from aftercrash.sandbox.stop import Stop
from aftercrash.unix import fcntl


class Syscall(NamedTuple):
    x86_64: int | None
    aarch64: int | None
    kind: str
    fd: int | None = None
    """The argument with the file's descriptor, or with its folder's if there is a `path`."""
    path: int | None = None
    only: tuple[int, int] | None = None
    """An argument and a mask: the call is trapped only if they share a bit."""


# As on Linux, since other systems import this module too.
MAP_SHARED, LOCK_SH, LOCK_EX = 1, 1, 2
SYSCALLS = {
    "write": Syscall(1, 64, "write", 0),
    "pwrite": Syscall(18, 68, "write", 0),
    "writev": Syscall(20, 66, "write", 0),
    "pwritev": Syscall(296, 70, "write", 0),
    "pwritev2": Syscall(328, 287, "write", 0),
    "sendfile": Syscall(40, 71, "write", 0),
    "splice": Syscall(275, 76, "write", 2),
    "copy_file_range": Syscall(326, 285, "write", 2),
    "fsync": Syscall(74, 82, "sync", 0),
    "fdatasync": Syscall(75, 83, "sync", 0),
    "syncfs": Syscall(306, 267, "sync-all"),
    "sync": Syscall(162, 81, "sync-all"),
    "ftruncate": Syscall(77, 46, "truncate", 0),
    "fallocate": Syscall(285, 47, "truncate", 0),
    "truncate": Syscall(76, 45, "truncate", None, 0),
    "open": Syscall(2, None, "create", None, 0),
    "creat": Syscall(85, None, "create", None, 0),
    "openat": Syscall(257, 56, "create", 0, 1),
    "rename": Syscall(82, None, "rename", None, 1),
    "renameat": Syscall(264, 38, "rename", 2, 3),
    "renameat2": Syscall(316, 276, "rename", 2, 3),
    "link": Syscall(86, None, "link", None, 1),
    "linkat": Syscall(265, 37, "link", 2, 3),
    "symlink": Syscall(88, None, "link", None, 1),
    "symlinkat": Syscall(266, 36, "link", 1, 2),
    "unlink": Syscall(87, None, "unlink", None, 0),
    "rmdir": Syscall(84, None, "unlink", None, 0),
    "unlinkat": Syscall(263, 35, "unlink", 0, 1),
    "mkdir": Syscall(83, None, "mkdir", None, 0),
    "mkdirat": Syscall(258, 34, "mkdir", 0, 1),
    "mmap": Syscall(9, 222, "mmap", 4, None, (3, MAP_SHARED)),
    # Locks change nothing, but `pause` needs them: the gap before a lock is where races live.
    "flock": Syscall(73, 32, "lock", 0, None, (1, LOCK_SH | LOCK_EX)),
    "fcntl": Syscall(72, 25, "lock", 0),
}
OPEN_FLAGS = {"open": 1, "openat": 2}
"""The argument that says whether the file is to be made or emptied."""
LOCK_COMMANDS = (6, 7, 37, 38)
# io_uring_setup and openat2 would write unseen. Their callers fall back when told that they don't exist.
HIDDEN = (425, 437)
PIDFD_GETFD = 438
SECCOMP = {"x86_64": 317, "aarch64": 277}.get(MACHINE, 0)
PROBE_PATIENCE = 60
BY_NUMBER = {getattr(call, MACHINE, None): (name, call) for name, call in SYSCALLS.items()}

RECEIVE, SEND, SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
NOTICE, ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
GO = ANSWER.pack(0, 0, 0, 1)[8:]


def program() -> bytes:
    """The filter, in classic BPF."""
    rules = [(number, [bpf.refuse(errno.ENOSYS)]) for number in HIDDEN]
    for number, (name, call) in BY_NUMBER.items():
        body = [bpf.NOTIFY]
        if call.only:
            argument, mask = call.only
            body = [bpf.load_argument(argument), bpf.skip_if_any_bit(mask, 1), bpf.ALLOW, bpf.NOTIFY]
        elif name == "fcntl":
            tests = [
                bpf.skip_if_equal(command, len(LOCK_COMMANDS) - index)
                for index, command in enumerate(LOCK_COMMANDS)
            ]
            body = [bpf.load_argument(1), *tests, bpf.ALLOW, bpf.NOTIFY]
        if number is not None:
            rules.append((number, body))
    return bpf.assemble(rules)


@cache
def missing() -> str | None:
    """Why files can't be watched on this machine, if they can't."""
    if sys.platform != "linux" or not SECCOMP:
        return f"seccomp needs Linux on x86_64 or aarch64, and this is {sys.platform} on {MACHINE}"
    from aftercrash.sandbox.inside import host

    probe = f"import runpy; runpy.run_path({host.__file__!r})['install_filter']({SECCOMP}, {program()!r})"
    command = [sys.executable, "-I", "-S", "-B", "-c", probe]
    try:
        tried = subprocess.run(command, capture_output=True, text=True, timeout=PROBE_PATIENCE, check=False)
    except subprocess.TimeoutExpired:
        return f"a trial of seccomp did not end within {PROBE_PATIENCE} s"
    if tried.returncode:
        return f"seccomp user notification (Linux 5.19) is refused: {tried.stderr.strip().rpartition(os.linesep)[2]}"
    return None


class FileStop(Stop):
    """A thread that waits in a system call. `file` is the absolute path of what it would change."""

    def __init__(self, listener: int, notice: bytearray) -> None:
        self._listener = listener
        self._id, self.thread, _, number, _, _, *self._args = NOTICE.unpack(notice)
        self._name, self._call = BY_NUMBER[number]
        self.kind, self.file = self._call.kind, ""
        # The thread may be killed at any moment, and its arguments may be wrong.
        with suppress(OSError, OverflowError):
            self.file = self._resolve(self._call.fd, self._call.path)
        if self._name in OPEN_FLAGS:
            flags = self._args[OPEN_FLAGS[self._name]]
            if not (flags & os.O_TRUNC or (flags & os.O_CREAT and not os.path.lexists(self.file))):
                self.kind = "open"

    @property
    def descriptor(self) -> str:
        return self._descriptor(self._call.fd or 0)

    def changes_nothing(self) -> bool:
        if self._name == "fcntl":
            return struct.unpack("h", self._memory(self._args[2], 2)) == (fcntl.F_UNLCK,)
        if self.kind == "mmap":
            return not self._args[2] & mmap.PROT_WRITE
        if self.kind in ("mkdir", "unlink"):
            return os.path.lexists(self.file) != (self.kind == "unlink")
        return False

    def source(self) -> str:
        """The name that a rename takes away."""
        with suppress(OSError, OverflowError):
            return self._resolve(*((None, 0) if self._name == "rename" else (0, 1)))
        return ""

    def has_other_names(self) -> bool:
        with suppress(OSError):
            return os.stat(self.descriptor).st_nlink > 1
        return False

    def is_made_by(self, pids: Collection[int]) -> bool:
        return any(os.path.exists(f"/proc/{pid}/task/{self.thread}") for pid in pids)

    def go(self) -> None:
        self._answer(0, 0, 1)

    def fail(self, code: int) -> None:
        self._answer(0, -code, 0)

    def position(self) -> tuple[int, int]:
        """Where a write would land, and the flags that its file was opened with."""
        with open(self.descriptor.replace("/fd/", "/fdinfo/")) as info:
            offset, flags = int(info.readline().split()[1]), int(info.readline().split()[1], 8)
        if flags & os.O_APPEND:
            return os.stat(self.descriptor).st_size, flags
        return self._args[3] if self._name.startswith("pwrite") else offset, flags

    def half(self) -> bytes:
        """The first half of the bytes that a write carries."""
        data = b""
        if self._name in ("write", "pwrite"):
            data = self._memory(self._args[1], self._args[2])
        elif "writev" in self._name:
            vectors = struct.iter_unpack("QQ", self._memory(self._args[1], 16 * self._args[2]))
            data = b"".join(self._memory(*vector) for vector in vectors)
        return data[: len(data) // 2]

    def write_half(self) -> bool:
        """Do half of a write in the target's name. Its own descriptor is used, so that its offset moves."""
        with open(f"/proc/{self.thread}/status") as status:
            process = os.pidfd_open(next(int(line[5:]) for line in status if line.startswith("Tgid:")))
        file = (
            ctypes.CDLL(None).syscall(PIDFD_GETFD, process, self._args[0], 0) if (data := self.half()) else -1
        )
        os.close(process)
        if file < 0:
            return False
        placed = self._name.startswith("pwrite")
        self._answer(os.pwrite(file, data, self._args[3]) if placed else os.write(file, data), 0, 0)
        os.close(file)
        return True

    def _descriptor(self, argument: int) -> str:
        return f"/proc/{self.thread}/fd/{self._args[argument] & 0xFFFFFFFF}"

    def _resolve(self, fd: int | None, name: int | None) -> str:
        if name is None:
            return "" if fd is None else os.readlink(self._descriptor(fd))
        path = os.fsdecode(self._memory(self._args[name], 4096).partition(b"\0")[0])
        if not path.startswith("/"):
            here = fd is None or self._args[fd] & 0x80000000
            path = f"{os.readlink(f'/proc/{self.thread}/cwd' if here else self._descriptor(fd or 0))}/{path}"
        return os.path.normpath(path)

    def _memory(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def _answer(self, value: int, error: int, flags: int) -> None:
        self.taken = True
        with suppress(FileNotFoundError):
            fcntl.ioctl(self._listener, SEND, ANSWER.pack(self._id, value, error, flags))


def tune(listener: int) -> None:
    """Wake the harness on the target's own core (Linux 6.6), which makes a trap several times cheaper."""
    with suppress(OSError):
        fcntl.ioctl(listener, SET_FLAGS, 1)


def receive(listener: int, wanted: bool) -> FileStop | None:
    """The next waiting thread. If it is not `wanted`, it is sent on without a look at its arguments."""
    notice = bytearray(NOTICE.size)
    try:
        fcntl.ioctl(listener, RECEIVE, notice)
        if not wanted:
            fcntl.ioctl(listener, SEND, notice[:8] + GO)
    except (FileNotFoundError, InterruptedError):
        return None
    return FileStop(listener, notice) if wanted else None
