"""The model interface: a contract, written as a small state machine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

from packaging.version import InvalidVersion, Version

from aftercrash.errors import HarnessError

S = TypeVar("S", bound=Hashable)


class Action:
    """What an actor asks of the target: `Action("renew", "a", todo="todo 1", ttl=60)`.

    The driver's method named `verb` gets the arguments as keywords, in the actor's own process.
    An argument is a string, a number, a bool, None, or a tuple of those; tuples arrive as lists.
    """

    __slots__ = ("_key", "actor", "args", "verb")

    def __init__(self, verb: str, actor: str = "a", /, **args: Any) -> None:
        self.verb, self.actor, self.args = verb, actor, args
        self._key: Hashable = (verb, actor, *sorted(args.items()))

    def __getitem__(self, name: str) -> Any:
        return self.args[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.args.get(name, default)

    def but(self, verb: str | None = None, actor: str | None = None, /, **args: Any) -> Action:
        """A copy with some parts changed."""
        return Action(verb or self.verb, actor or self.actor, **(self.args | args))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Action) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return f"{self.verb}({', '.join(f'{name}={value}' for name, value in self.args.items())})"

    def __repr__(self) -> str:
        return f"{self.actor}: {self}"


class Rule(NamedTuple):
    """One sentence of the contract. A finding names the rule that the target broke.

    The search runs every verb under every rule that can decide it, and a known finding matches by
    rule. So give each distinct reason a rule of its own.
    """

    name: str
    source: str = ""
    """The document that makes the promise."""
    since: str = ""
    """The first release that it holds for, where the contract changed on purpose.

    On an older release, a step that it decides is not judged, nor is the rest of that trace. A model
    that differs for that release is trusted to say what held then; it can ask `holds_for`.
    """
    left_open: bool = False
    """The documents are silent, so the model allows each reasonable outcome."""
    claim: str = ""
    """The claim that this rule is evidence for. Reports judge each claim that a rule names."""
    needs_fault: bool = False
    """Its outcomes, such as "the store is busy", are allowed only once a fault has fired."""
    needs_overlap: bool = False
    """Its outcomes, such as "a locked row is skipped", are allowed only while another call is in flight."""

    def holds_for(self, release: Version | tuple[int, ...]) -> bool:
        return is_at_least(release, self.since)


ANY_RULE = Rule("the target does what the model allows")


@cache
def is_at_least(release: Version | tuple[int, ...], since: str) -> bool:
    """Whether a release has what came with `since`. A pre-release has what its release will."""
    if not since:
        return True
    numbers = release if isinstance(release, tuple) else release.release
    try:
        return Version(".".join(map(str, numbers))) >= Version(since)
    except InvalidVersion:
        raise HarnessError(f"{since!r} is not a release; write one such as since='2.1'") from None


class Outcome(NamedTuple, Generic[S]):
    """One allowed result of an atomic step.

    `reply` is a pattern. A dict in it ignores keys that it doesn't name, and may hold `ANY` and `OneOf`.
    With `then`, the action is not over: `Model.step` gets `then` next, and `reply` is unused. A crash
    can end the action there, and rivals can act in between. `in_steps` fills it in from a generator.
    """

    state: S
    reply: Any = None
    rule: Rule = ANY_RULE
    then: Action | None = None


class Transition(NamedTuple, Generic[S]):
    """One atomic step, as a `sometimes` property sees it."""

    before: S
    action: Action
    after: S
    reply: Any
    rule: Rule


class Eventually(NamedTuple):
    """What must hold once faults stop and `Model.recover` has run its course."""

    done: Callable[[Any], bool]
    assuming: str
    gate: Callable[[Any], str | None] = lambda state: None
    """Names the gate at which unfinished work may stand. That is an unmet assumption, never progress."""


class Model(ABC, Generic[S]):
    """A contract. Every method is pure, and states are frozen and hashable.

    Only the first four methods are required. Make a model with parameters a frozen dataclass:
    equal models share one plan.
    """

    bounds: str = ""
    leaves_out: Sequence[str] = ()
    rules: Sequence[Rule] = ()
    interchangeable: Sequence[str] = ()
    """Names, such as two agents', that may be swapped throughout a state without changing its meaning."""
    always: Mapping[str, Callable[[Any], bool]] = {}
    sometimes: Mapping[str, Callable[[Transition[Any]], bool]] = {}
    """Situations that a run must reach, or it is inconclusive."""
    eventually: Mapping[str, Eventually] = {}
    strategies: Mapping[str, Mapping[str, Any]] = {}
    """Hypothesis strategies by verb and argument. Random walks put their values in place of the bounded ones."""
    recovery_steps: int = 20
    """How many actions `recover` may take."""

    @abstractmethod
    def initial(self) -> S:
        """The state that the driver's `setup` leaves."""

    @abstractmethod
    def actions(self, state: S) -> Iterable[Action]:
        """The actions worth trying, in a fixed order, with those that must be refused."""

    @abstractmethod
    def step(self, state: S, request: Action) -> Iterable[Outcome[S]]:
        """Every allowed outcome, the usual one first.

        Any request can arrive in any state, since a fault delays or repeats it. No outcome means that
        the request waits for another action to go on.
        """

    @abstractmethod
    def view(self, state: S) -> Any:
        """What the reader must return: JSON data, matched in full. It may hold `ANY` and `OneOf`."""

    def bind(self, state: S, action: Action) -> Action | None:
        """Turn an action's labels, such as "the proof that a last held", into the request that is sent.

        Labels keep their meaning when a trace loses steps. Return None where one names nothing.
        """
        return action

    def background(self, state: S) -> Iterable[S]:
        """The states that one unprompted step of the target can lead to."""
        return ()

    def deadlines(self, state: S) -> Mapping[str, int]:
        """Seconds from now to each deadline, by label. `lease-expiry` moves the clock around these."""
        return {}

    def elapse(self, state: S, seconds: int) -> S:
        """The state after time has passed."""
        return state

    def crashed(self, state: S, actor: str | None) -> S:
        """The state once an actor's process has died, or every process if `actor` is None."""
        return state

    def abandoned(self, state: S, step: Action) -> Iterable[S]:
        """The states left when an action of several steps ends before `step`, as by letting go of its locks."""
        return (state,)

    def unsure(self, request: Action, reply: Any) -> bool:
        """Whether a reply says nothing of the outcome. It is asked only when a fault touched the request."""
        return isinstance(reply, dict) and "unknown" in reply

    def fails_closed(self, state: S, request: Action, reply: Any) -> bool:
        """Whether a reply is a refusal that a failing store calls for, and may leave this state.

        It is asked of each prefix of a request that an IO error or a cut database reply touched.
        """
        return False

    def retry(self, state: S, request: Action) -> Action | None:
        """The request that a caller sends after `request` went unanswered, if any."""
        return request

    def recover(self, state: S) -> Action | None:
        """The fair schedule that ends each trace, after the retries: its next action, or None at its end.

        `Action("clock", seconds=N)` lets time pass.
        """
        return None
