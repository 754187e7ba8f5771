"""Runs a server whose timers never ring. Its arguments are JSON keywords as for Popen, then the command.

PostgreSQL reads the clock in its SIGALRM handler, and libfaketime then opens a file, which now and then
corrupts the heap. No time-out can run out on a stopped clock, so nothing is lost without the signal.
"""

from __future__ import annotations

import ctypes
import json
import os
import struct
import sys

SETITIMER = {"x86_64": 38, "aarch64": 103}
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
PRETEND_SUCCESS, ALLOW = 0x00050000, 0x7FFF0000


def silence_timers() -> None:
    lines = [
        (LOAD, 0, 0, 0),
        (JUMP_IF_EQUAL, 0, 1, SETITIMER[os.uname().machine]),
        (RETURN, 0, 0, PRETEND_SUCCESS),
        (RETURN, 0, 0, ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in lines))
    program = struct.pack("HP", len(lines), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0, 0):
        sys.exit("moving its clock needs seccomp filters, which this machine refuses")


def main() -> None:
    settings, command = json.loads(sys.argv[1]), sys.argv[2:]
    silence_timers()
    # Only now, since the server's user may not be able to read this interpreter.
    if "user" in settings:
        os.setgroups(settings["extra_groups"])
        os.setgid(settings["group"])
        os.setuid(settings["user"])
    os.execve(command[0], command, settings["env"])


if __name__ == "__main__":
    main()
