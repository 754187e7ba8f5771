"""Runs a server whose timers never ring. Its arguments are a filter in hex, Popen's keywords, and the command.

PostgreSQL reads the clock in its SIGALRM handler, and libfaketime then opens a file, which now and then
corrupts the heap. No time-out can run out on a stopped clock, so nothing is lost without the signal.
"""

from __future__ import annotations

import ctypes
import json
import os
import struct
import sys

PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2


def install_filter(assembled: bytes) -> None:
    code = ctypes.create_string_buffer(assembled)
    program = struct.pack("HP", len(assembled) // 8, ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0, 0):
        sys.exit("moving its clock needs seccomp filters, which this machine refuses")


def main() -> None:
    settings, command = json.loads(sys.argv[2]), sys.argv[3:]
    install_filter(bytes.fromhex(sys.argv[1]))
    # Only now, since the server's user may not be able to read this interpreter.
    if "user" in settings:
        os.setgroups(settings["extra_groups"])
        os.setgid(settings["group"])
        os.setuid(settings["user"])
    os.execve(command[0], command, settings["env"])


if __name__ == "__main__":
    main()
