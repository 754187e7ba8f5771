"""What went wrong in a trace, and how it got there."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

from aftercrash.api.contract import ANY_RULE, Action, Rule
from aftercrash.api.patterns import Difference
from aftercrash.traces.trace import LEASE_EXPIRY, Fault, Trace

WHOLE = Rule("an interrupted step is whole or absent")
KEPT = Rule("what was acknowledged is kept")
SERIAL = Rule("overlapping steps take effect one at a time")
IDLE = Rule("the store changes only as the contract says")
READABLE = Rule("the store stays readable")
ANSWERS = Rule("every call gets an answer")
RECOVERS = Rule("recovery comes to an end")
GENERAL = {each.name for each in (WHOLE, KEPT, SERIAL, IDLE, READABLE, ANSWERS, ANY_RULE)}
"""The rules that any defect may break."""

WIDTH = 400
ALTERNATIVES = 2
LONG_TEXT, CONTEXT = 60, 20
HANGS = ("hangs",)
PROSE = re.compile(r"(error|reply\.error is) \S+ \S+ \S.*", re.DOTALL)
"""An error of three words or more is a message, which the next release may reword."""

Key = tuple[str, str, tuple[str, ...]]
"""A failure's property, action and wrong outcome."""


class Failure(NamedTuple):
    property: str
    action: str
    wrong: tuple[str, ...]
    """The wrong outcome, less the numbers and names that change when steps are removed."""
    expected: str
    got: str
    stored: tuple[str, ...] = ()
    """After a wrong reply, what was wrong in the store too, in the form of `wrong`."""

    def key(self) -> Key:
        return self.property, self.action, self.wrong

    def accounts_for(self, other: Failure) -> bool:
        """Whether it is the same failure. Under a fault, a general rule takes the blame for the step's own."""
        # While calls overlap, a wrong store is laid to the one that was let go, whichever wrote it.
        same_action = self.action == other.action or other.property == SERIAL.name
        same_rule = self.property == other.property or other.property in GENERAL
        return self.wrong == other.wrong and same_action and same_rule


class Violated(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Fired(NamedTuple):
    """A fault that fired, as a signature holds it."""

    kind: str
    verb: str = ""
    place: str = ""

    def __str__(self) -> str:
        text = f"{self.kind} in {self.verb}" if self.verb else self.kind
        return f"{text}, {self.place}" if self.place else text

    @classmethod
    def parse(cls, text: str) -> Fired:
        """Read one from a trace file."""
        head, _, place = text.partition(", ")
        kind, _, verb = head.partition(" in ")
        return cls(kind, verb, place)

    @classmethod
    def of_clock(cls, action: Action, deadlines: Mapping[str, int]) -> Fired | None:
        """The expiry that a clock step stands for, with its side of the deadline."""
        if "seconds" not in action.args:
            side = action["to"]
        elif reached := [left for left in deadlines.values() if 0 < left <= action["seconds"]]:
            side = "at" if action["seconds"] in reached else "past"
        else:
            return None
        return cls(LEASE_EXPIRY, place=f"{side} the deadline")


RESTARTED = Fired("restart")


class Event(NamedTuple):
    """One line of a timeline."""

    phase: str
    """One of "setup", "step" and "recovery"."""
    request: Action
    result: Any = None
    fault: Fault | None = None
    note: str = ""
    """Stands in for `result` where there was no reply."""
    resumed: bool = False
    """It goes on with a call that was held or blocked."""


class Sighting(NamedTuple):
    """A failure as one execution met it, before it is reduced and confirmed."""

    trace: Trace
    failure: Failure
    faults: tuple[Fired, ...]
    events: tuple[Event, ...]
    shortcut: bool
    """It came from an image or a snapshot, and not from an empty store."""
    idle: frozenset[int] = frozenset()
    """The steps that changed nothing in the model, which reduction tries to drop first."""

    def length(self) -> int:
        return sum(event.phase != "setup" for event in self.events)

    def size(self) -> tuple[int, int, int, str]:
        """Sorts the simplest first."""
        text = repr(self.trace)
        return self.length(), len(self.faults), len(text), text

    def kind(self) -> Hashable:
        """All that a known finding is matched on."""
        return self.failure.key(), self.failure.stored, self.faults

    def route(self) -> Hashable:
        """Its failure and its steps, less the points of its faults."""
        setup, steps = self.trace
        return self.failure.key(), setup, *((action, fault and fault.kind) for action, fault in steps)


def mismatch(
    rule: Rule, verb: str, where: str, misses: Sequence[Sequence[Difference]], got: Any, names: Iterable[str]
) -> Failure:
    """The failure for a reply or a readback. `misses` holds its differences from each one that was allowed."""
    nearest = sorted(misses, key=len)[:ALTERNATIVES]
    if where == "reply":
        nearest = [[each for each in found if each.path == ("ok",)] or found for found in nearest]
    wrong = {f"{'.'.join((where, *each.path))} {_nature(each.expected, each.got)}" for each in nearest[0]}
    nearest = [[_from_where_they_differ(each) for each in found] for found in nearest]
    options = (", ".join(show(each.expected, ".".join(each.path)) for each in found) for found in nearest)
    expected = "; or ".join(dict.fromkeys(options))
    if where == "reply":
        shown = show(got)
        if isinstance(got, dict) and got.get("error"):
            wrong.add(f"error {got['error']}")
    else:
        stored = dict.fromkeys(show(each.got, ".".join(each.path)) for found in nearest for each in found)
        expected, shown = f"stored {expected}", f"stored {', '.join(stored)}"
    blank = re.compile("|".join([r"\d+", *(rf"\b{re.escape(name)}\b" for name in names)]))
    stable = sorted({without_prose(blank.sub("#", text))[:120] for text in wrong})
    return Failure(rule.name, verb, tuple(stable), expected[:WIDTH], shown[:WIDTH])


def _from_where_they_differ(difference: Difference) -> Difference:
    """Two long texts would look the same once they are cut to fit a line."""
    path, expected, got = difference
    if not (isinstance(expected, str) and isinstance(got, str)):
        return difference
    skipped = sum(takewhile(bool, map(eq, expected, got))) - CONTEXT
    if skipped < LONG_TEXT:
        return difference
    lead = f"({skipped:,} characters)…"
    return Difference(path, lead + expected[skipped:], lead + got[skipped:])


def without_prose(wrong: str) -> str:
    message = PROSE.fullmatch(wrong)
    return f"{message[1]} (message)" if message else wrong


def _nature(expected: Any, got: Any) -> str:
    if type(expected) is type(got) and type(got) in (int, float):
        return "too high" if got > expected else "too low"
    if isinstance(got, list):
        if isinstance(expected, list | tuple) and len(expected) != len(got):
            return "too long" if len(got) > len(expected) else "too short"
        return "is a list"
    return "is present" if isinstance(got, dict) else f"is {show(got)}"


def show(value: Any, name: str = "") -> str:
    """A reply or a pattern in a few plain words."""
    if name == "ok" and isinstance(value, bool):
        return "ok" if value else "refused"
    if isinstance(value, dict) and value:
        text = ", ".join(show(item, str(key)) for key, item in value.items() if item is not None)
        return f"{name} ({text})" if name else text
    if type(value) in (list, tuple):
        text = f"[{'; '.join(map(show, value))}]"
    elif value is None or value == "" or isinstance(value, bool):
        text = json.dumps(value)
    else:
        text = str(value)
    return f"{name} {text}" if name else text
