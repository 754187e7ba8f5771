"""The scenario interface: which model judges which adapter, under which faults, and how far."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from packaging.version import Version

from aftercrash.api.adapter import Adapter
from aftercrash.api.claims import Claim, Milestone
from aftercrash.api.contract import Action, Model, Rule
from aftercrash.api.older_release import OlderRelease

BACKENDS = ("file", "sqlite", "postgresql")
FAULTS = ("crash", "lost-response", "lease-expiry", "pause", "io-error", "power-loss")
PROFILES = ("quick", "ci", "deep")
UNVERSIONED = Version("0")
"""Stands for the release of a target that has none. It is held to every rule."""


class Subject(NamedTuple):
    """What is being judged."""

    release: Version
    backend: str


class Start(NamedTuple):
    """A set-up from which searches begin. Its actions are run and judged, but meet no faults."""

    name: str = "an empty store"
    actions: Sequence[Action] = ()
    depth: tuple[int, int, int] = (2, 3, 4)
    """How many steps past the set-up the `depth` tier goes, for quick, ci and deep."""

    def __hash__(self) -> int:
        # Its actions may be a list.
        return hash(self.name)


class JudgedAfter(NamedTuple):
    """A promise beyond linearizability: a step that is held before it has this lock has decided nothing."""

    lock: str
    """A glob for the lock file's path."""
    rule: Rule


class Mutant(NamedTuple):
    """A semantic fault to plant in a copy of the target."""

    name: str
    edits: Sequence[tuple[str, str, str]]
    """Each is a path within the target's package, text that stands there exactly once, and its new text."""
    breaks: str
    """The property that should catch it."""
    backends: Sequence[str] = ()
    """Where it shows, if not on every backend."""
    faults: Sequence[str] = ()
    """The faults to search under, if not the scenario's own."""


@dataclass(frozen=True)
class Scenario:
    name: str
    model: Model[Any] | Callable[[Subject], Model[Any]]
    adapter: Adapter
    about: str = ""
    backends: Sequence[str] = ("file",)
    faults: Sequence[str] = ("crash", "lost-response")
    starts: Sequence[Start] = (Start(),)
    calls: Mapping[str, int] = field(default_factory=dict)
    """By profile, about how many calls of the target it may spend on each backend. Without, a time is its limit."""
    downtime: int = 1
    """Seconds that pass after a crash or a lost response. After a crash, files age by as much."""
    unsupported: Callable[[Subject], str | None] = lambda subject: None
    """Why this release can't be driven on this backend, if it can't."""
    judged_after: JudgedAfter | None = None
    fault_verbs: Sequence[str] = ()
    """The verbs that meet faults at points, if not all: those of rivals may be another scenario's job."""
    not_qualified: Mapping[str, str] = field(default_factory=dict)
    """What a pass says nothing about, with the reason for each."""
    milestones: Sequence[str] = ()
    """The milestones that its runs are evidence for."""
    mutants: Sequence[Mutant] = ()
    claims: Sequence[Claim | Milestone] = ()
    """What its reports judge, besides the claims that its rules name and its own milestones."""

    def faults_reach(self, verb: str) -> bool:
        return not self.fault_verbs or verb in self.fault_verbs

    def model_for(self, subject: Subject) -> Model[Any]:
        model = self._declared_model(subject)
        if subject.release == UNVERSIONED:
            return model
        later = []
        for rule in model.rules:
            if rule.holds_for(subject.release):
                continue
            # A model that changes with the rule already says what held before it.
            newer = self._declared_model(subject._replace(release=Version(rule.since)))
            # A lambda that the model makes is a new one each time, and tells nothing.
            twin = vars(self._declared_model(subject))
            telling = [name for name, value in vars(model).items() if twin.get(name) == value]
            if type(newer) is type(model) and all(vars(newer).get(name) == twin[name] for name in telling):
                later.append(rule)
        return OlderRelease(model, tuple(later)) if later else model

    def _declared_model(self, subject: Subject) -> Model[Any]:
        return self.model if isinstance(self.model, Model) else self.model(subject)
