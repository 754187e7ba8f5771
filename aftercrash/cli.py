"""The entry point: runs a command, and turns whatever stops it into one message and an exit code."""

import io
import signal
import sys

from aftercrash.errors import HarnessError, Unavailable


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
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

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        return list_scenarios()
    from aftercrash.commands.app import dispatch

    return dispatch()
