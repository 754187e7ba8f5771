"""The entry point: runs a command, and turns whatever stops it into one message and an exit code."""

import errno
import io
import signal
import sys
from typing import Any, TextIO

from aftercrash.errors import HarnessError, Unavailable


class _Outlet(io.FileIO):
    """A pipe or a file. Once its reader has gone it drops all, so the command ends with its true exit code."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            # Windows gives EINVAL for a closed pipe. A fault in stderr has nowhere to be told.
            if isinstance(error, ConnectionError) or error.errno == errno.EINVAL or self.fileno() == 2:
                return len(data)
            raise


def _outlet(stream: TextIO) -> TextIO:
    if not stream or stream not in (sys.__stdout__, sys.__stderr__) or stream.isatty():
        return stream
    buffer = io.BufferedWriter(_Outlet(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout, sys.stderr = _outlet(sys.stdout), _outlet(sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        code = _dispatch()
    except (HarnessError, Unavailable, OSError) as error:
        from aftercrash.report.text import printable

        inconclusive = isinstance(error, Unavailable)
        print(f"{'inconclusive' if inconclusive else 'error'}: {printable(str(error))}", file=sys.stderr)
        code = 3 if inconclusive else 2
    except KeyboardInterrupt:
        code = 130
    except Exception as error:
        # Python's own exit code for a traceback is 1, which here means a violation.
        getattr(error, "show", lambda: sys.excepthook(*sys.exc_info()))()
        code = 2
    sys.exit(code)


def _dispatch() -> int:
    # Loading the parser would double the time of a plain `list`.
    if sys.argv[1:] == ["list"]:
        from aftercrash.commands.listing import list_scenarios

        return list_scenarios()
    from aftercrash.commands.app import dispatch

    return dispatch()
