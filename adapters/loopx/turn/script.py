"""The scripted host and validator. Both are `sh`, which starts in a millisecond.

The task is to write the sum of 2 and 2. Each program first notes its run in a log outside the store, so the
reader can count the runs, and a Turn can be held while its host or its validator is running.
"""

from __future__ import annotations

import json
from pathlib import Path

from ..settlement.world import KINDS, host_result

LOG = "runs.log"
"""In the world's folder. A line is "host" or "validator", and then a Turn's name."""

ANSWERS = {"right": "4", "wrong": "5"}

_HOST = r"""
request=; while read -r line || [ -n "$line" ]; do request=$request$line; done
key=${request#*'"turn_key"'}; key=${key#*'"'}; key=${key%%'"'*}
echo "host $2" >> "$1"
[ "$4" = - ] || echo "$4" >> "$3"
printf "$5" "$key"; exit "$6"
"""
_VALIDATOR = r"""
echo "validator $2" >> "$1"
while read -r line; do last=$line; done < "$3"
[ "$last" = "$4" ]
"""


def artifact(store: Path, agent: str) -> Path:
    """Answers are appended, so that a kill never leaves half of one. The last line counts."""
    return store / "project" / f"sum-by-{agent}.txt"


def host(world: Path, turn: str, file: Path, result: str, answer: str) -> list[str]:
    """A host that dies does the work and claims progress first, so only its exit status tells."""
    said = host_result(result, "%s")
    if result == "idle replan":
        said["result_kind"] = KINDS["replan"]
    printed = json.dumps(said, separators=(",", ":")).replace("\\", "\\\\")
    written = "-" if result in ("wait", "user action", "iteration failed") else ANSWERS[answer]
    status = "1" if result == "dies" else "0"
    return ["sh", "-c", _HOST, "host", str(world / LOG), turn, str(file), written, printed, status]


def validator(world: Path, turn: str, file: Path, kind: str) -> list[str] | None:
    """`kind` is usual, stricter (it wants a decimal point), broken or missing."""
    if kind in ("missing", "broken"):
        return None if kind == "missing" else [str(world / "no-such-program")]
    wanted = ANSWERS["right"] + (".0" if kind == "stricter" else "")
    return ["sh", "-c", _VALIDATOR, "validator", str(world / LOG), turn, str(file), wanted]
