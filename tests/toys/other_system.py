"""`python other_system.py win32|darwin aftercrash|pytest|imports ARGS` hides what that system's Python lacks."""

import asyncio  # noqa: F401
import importlib
import mmap
import multiprocessing.connection  # noqa: F401
import os
import pkgutil
import re
import select
import selectors
import signal
import socket
import sys
import sysconfig
import warnings
from types import SimpleNamespace

import pytest

NOT_ON_DARWIN = {os: "sched_getaffinity|pidfd_open|O_PATH", select: "epoll"}
NOT_ON_WINDOWS = {
    os: "fork|uname|chown|statvfs|p(read|write)|O_(NOFOLLOW|DSYNC)",
    select: "poll|POLL.*",
    selectors: "(Poll|Epoll)Selector",
    signal: "SIG(PIPE|CHLD|ALRM|KILL|STOP|CONT|HUP|USR.)|setitimer|ITIMER.*",
    mmap: "MAP_.*|PROT_.*",
    socket: "AF_UNIX|send_fds|recv_fds",
}


def hide(lacking):
    for module, names in lacking.items():
        for name in filter(re.compile(names).fullmatch, dir(module)):
            delattr(module, name)


system, tool, *sys.argv[1:] = sys.argv[1:]
sysconfig.get_config_vars()
hide(NOT_ON_DARWIN)
if system == "win32":
    hide(NOT_ON_WINDOWS)
    sys.modules.update(fcntl=None, pwd=None)
    # On a real Windows, filelock has msvcrt in place of fcntl.
    warnings.filterwarnings("ignore", "only soft file lock")
importlib.import_module("aftercrash.options").sys = SimpleNamespace(platform=system)
if tool == "pytest":
    sys.exit(pytest.main())
elif tool == "imports":
    for found in pkgutil.walk_packages(importlib.import_module(sys.argv[1]).__path__, f"{sys.argv[1]}."):
        importlib.import_module(found.name)
else:
    importlib.import_module("aftercrash.cli").main()
