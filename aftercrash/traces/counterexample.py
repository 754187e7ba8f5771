"""The trace file: versioned JSON that a person can read and edit. Reading one never runs code."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator

from aftercrash.api.contract import Action
from aftercrash.api.scenario import FAULTS
from aftercrash.errors import HarnessError
from aftercrash.traces.failure import WHOLE, Fired, Key, Sighting, without_prose
from aftercrash.traces.trace import (
    CLOCK_MOVES,
    CONTINUE,
    CRASH,
    FORMS,
    IO_ERROR,
    LEASE_EXPIRY,
    PAUSE,
    POWER_LOSS,
    REPLY,
    RESTART,
    RETRY,
    Fault,
    Point,
    Step,
    Trace,
    aims_at_deadline,
)

FORMAT = 1
LARGEST_FILE = 1 << 20
MOST_STEPS = 1000
DEEPEST = 16
LONGEST_WAIT = 10**9


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_by_name=True)


class SavedPoint(Strict):
    kind: str
    path: str = ""
    occurrence: Annotated[int, Field(ge=1)] = 1


class SavedFault(Strict):
    kind: str
    how: str = ""
    at: SavedPoint | None = None
    after: str = ""

    @model_validator(mode="after")
    def _has_a_known_form(self) -> Self:
        if self.kind not in FORMS:
            raise ValueError(f"`kind` must be one of {list(FORMS)}")
        if self.how not in FORMS[self.kind]:
            raise ValueError(f"`how` of {self.kind} must be one of {list(FORMS[self.kind])}")
        if self.kind == IO_ERROR and not self.at:
            raise ValueError("io-error needs a point in `at`")
        return self

    @classmethod
    def of(cls, fault: Fault) -> SavedFault:
        at = None if fault.at == REPLY else SavedPoint(**fault.at._asdict())
        return cls(kind=fault.kind, how=fault.how, at=at, after=fault.after)

    def fault(self) -> Fault:
        at = Point(self.at.kind, self.at.path, self.at.occurrence) if self.at else REPLY
        return Fault(self.kind, at, self.how, self.after)


class SavedStep(Strict):
    actor: str = ""
    do: Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")]
    args: dict[str, JsonValue] = Field({}, alias="with")
    fault: SavedFault | None = None

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        action = self.step().action
        if self.do == "clock":
            seconds = action.get("seconds")
            by_deadline = isinstance(action.get("deadline"), str) and action.get("to") in CLOCK_MOVES
            if not (
                isinstance(seconds, int) and 0 < seconds <= LONGEST_WAIT
                if "seconds" in self.args
                else by_deadline
            ):
                raise ValueError(
                    f"clock needs `seconds` up to 10^9, or `deadline` and `to` (one of {list(CLOCK_MOVES)})"
                )
        elif not self.actor and action not in (RESTART, RETRY, CONTINUE):
            raise ValueError(f"{self.do} needs an `actor`")
        if self.fault and (self.do == "clock" or (action == RESTART and self.fault.kind != POWER_LOSS)):
            raise ValueError(f"{self.do} can't have the fault {self.fault.kind}")
        return self

    @classmethod
    def of(cls, step: Step) -> SavedStep:
        action, fault = step
        return cls.model_validate(
            {
                "actor": action.actor,
                "do": action.verb,
                "with": json.loads(json.dumps(action.args)),
                "fault": SavedFault.of(fault) if fault else None,
            }
        )

    def step(self) -> Step:
        action = Action(self.do, self.actor, **{name: _frozen(value) for name, value in self.args.items()})
        return Step(action, self.fault.fault() if self.fault else None)


class Signature(Strict):
    """What makes a finding this one and no other."""

    property: str
    action: str
    wrong: tuple[str, ...]
    faults: tuple[str, ...] = ()
    """Each fault that fired, with its place. Past the fault's name, a `*` stands for any text."""
    stored: tuple[str, ...] = ()
    """After a wrong reply, what may be wrong in the store too. A `*` stands for any text."""

    @classmethod
    def of(cls, sighting: Sighting) -> Signature:
        name, action, wrong, _, _, stored = sighting.failure
        faults = tuple(map(str, sighting.faults))
        return cls(property=name, action=action, wrong=wrong, faults=faults, stored=stored)

    def key(self) -> Key:
        return self.property, self.action, tuple(sorted(set(map(without_prose, self.wrong))))

    def fired(self) -> list[Fired]:
        return [Fired.parse(text) for text in self.faults]

    def as_crash(self) -> Signature:
        """A hold that shows a half-done step shows what a crash at the same place would leave."""
        faults = self.fired()
        if self.property != WHOLE.name or [each[:2] for each in faults] != [(PAUSE, self.action)]:
            return self
        return self.model_copy(update={"faults": (str(faults[0]._replace(kind=CRASH)),)})


class Counterexample(Strict):
    format: Literal[1]
    scenario: str
    backend: Literal["file", "sqlite", "postgresql"]
    status: Literal["new", "open", "fixed"] = "new"
    bad: tuple[str, ...] = ()
    good: tuple[str, ...] = ()
    summary: str = ""
    credit: str = ""
    failure: Signature | None = None
    also: tuple[Signature, ...] = ()
    """Other ways in which the same defect shows, such as at the next point or on another backend."""
    setup: Annotated[tuple[SavedStep, ...], Field(max_length=MOST_STEPS)] = ()
    steps: Annotated[tuple[SavedStep, ...], Field(max_length=MOST_STEPS)]

    @model_validator(mode="after")
    def _has_a_plain_setup(self) -> Self:
        if any(step.fault for step in self.setup):
            raise ValueError("a step with a fault belongs in `steps`, and not in `setup`")
        return self

    @classmethod
    def of(cls, sighting: Sighting, scenario: str, backend: str, release: str) -> Counterexample:
        setup = [SavedStep.of(Step(action)) for action in sighting.trace.setup]
        steps = [SavedStep.of(step) for step in sighting.trace.steps]
        head = {"format": FORMAT, "scenario": scenario, "backend": backend, "bad": [release]}
        return cls.model_validate(head | {"failure": Signature.of(sighting), "setup": setup, "steps": steps})

    def trace(self) -> Trace:
        return Trace(
            tuple(each.step().action for each in self.setup), tuple(each.step() for each in self.steps)
        )

    def signatures(self) -> list[Signature]:
        return [each for each in (self.failure, *self.also) if each]

    def failure_keys(self) -> set[Key]:
        """Each failure that it records, whatever the faults."""
        return {each.key() for each in self.signatures()}

    def is_about(self, seen: Signature) -> bool:
        """Whether it records this failure, or none. A record of one defect must not vouch for another."""
        return not self.signatures() or seen.key() in self.failure_keys()

    def unexplained(self, seen: Signature) -> set[str]:
        """What was wrong in the store, and is no part of this record."""
        allowed = [text for each in self.signatures() for text in each.stored]
        return {text for text in seen.stored if not any(_fits(pattern, text) for pattern in allowed)}

    def is_own_failure(self, seen: Signature) -> bool:
        """Whether its own trace failed as recorded. The places of its faults differ from backend to backend."""
        if not self.signatures() or self.describes(seen):
            return True
        met_its_faults = self.trace().fault_kinds() <= {each.kind for each in seen.fired()}
        # A defect that comes back may do more damage than it did, and is still the same.
        no_worse = self.status != "open" or not self.unexplained(seen)
        return self.is_about(seen) and met_its_faults and no_worse

    def describes(self, seen: Signature) -> bool:
        """Whether a failure of any trace is the one that it records."""
        return self._has_signature(seen) or self._has_signature(seen.as_crash())

    def _has_signature(self, seen: Signature) -> bool:
        moves = [text for text in seen.faults if text.startswith(LEASE_EXPIRY)]
        others = [text for text in seen.faults if text not in moves]
        sides: list[set[str]] = []
        for recorded in (each for each in self.signatures() if each.key() == seen.key()):
            patterns = self._fault_patterns(recorded)
            of_clock = {text for text in patterns if text.startswith(LEASE_EXPIRY)}
            if _pair_off(patterns - of_clock, others):
                sides.append(of_clock)
        # A trace may move the clock more than once. Then each of its sides must be on record.
        allowed = set().union(*sides)
        same_moves = all(any(_fits(pattern, move) for pattern in allowed) for move in moves)
        return (same_moves if moves else set() in sides) and not self.unexplained(seen)

    def _fault_patterns(self, recorded: Signature) -> set[str]:
        patterns: set[str] = set()
        for text in recorded.faults:
            if text == LEASE_EXPIRY:
                # Written with no side of the deadline, it stands for the side that the file's own steps take.
                actions = (step.action for step in self.trace().steps if aims_at_deadline(step.action))
                patterns |= {str(Fired.of_clock(action, {})) for action in actions}
            elif text.startswith((*FAULTS, RESTART.verb)):
                patterns.add(text)
        return patterns

    def text(self) -> str:
        """JSON with one line for each step."""
        fields = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        head = {
            name: fields.pop(name, getattr(self, name))
            for name in ("format", "scenario", "backend", "status")
        }
        lines = []
        for name, value in (head | fields).items():
            text = json.dumps(value, ensure_ascii=False)
            if name in ("setup", "steps", "also") and value:
                text = (
                    "[\n"
                    + ",\n".join(f"    {json.dumps(each, ensure_ascii=False)}" for each in value)
                    + "\n  ]"
                )
            lines.append(f'  "{name}": {text}')
        return "{\n" + ",\n".join(lines) + "\n}\n"


def read(file: Path) -> Counterexample:
    try:
        with file.open("rb") as stream:
            data = stream.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise HarnessError(f"{file} is over the limit of {LARGEST_FILE >> 20} MiB for a trace")
        fields = json.loads(data)
        if isinstance(fields, dict) and isinstance(version := fields.get("format"), int) and version > FORMAT:
            raise HarnessError(
                f"{file} has trace format {version}, and this release reads up to {FORMAT}; upgrade aftercrash"
            )
        return Counterexample.model_validate(fields)
    except OSError as error:
        raise HarnessError(f"can't read {file}: {error.strerror}") from None
    except ValidationError as error:
        raise HarnessError(f"{file} is not a valid trace: {first_problem(error)}") from None
    except (ValueError, RecursionError) as error:
        raise HarnessError(f"{file} is not valid JSON: {error}") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"][:6])) or "the top level"
    return f"{where}: {problem['msg']}"


def recorded(folders: Iterable[Path]) -> dict[Path, Counterexample]:
    """Every trace in the folders, by file."""
    return {file: read(file) for folder in folders for file in sorted(folder.glob("*.json"))}


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-.")[:60]


def _pair_off(patterns: set[str], faults: list[str]) -> bool:
    """Whether each pattern fits a fault, and each fault a pattern."""
    pairs = [(pattern, fault) for pattern in patterns for fault in faults if _fits(pattern, fault)]
    return {pair[0] for pair in pairs} == patterns and {pair[1] for pair in pairs} == set(faults)


def _fits(pattern: str, text: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text))


def _frozen(value: Any, depth: int = 0) -> Any:
    if isinstance(value, dict) or depth > DEEPEST:
        raise ValueError(
            f"an argument is a string, number, bool, null, or a list of those, at most {DEEPEST} deep"
        )
    return tuple(_frozen(item, depth + 1) for item in value) if isinstance(value, list) else value
