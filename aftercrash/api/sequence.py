"""Actions of several atomic steps, written as generators."""

from __future__ import annotations

from collections.abc import Callable, Generator, Hashable, Iterable
from functools import lru_cache, partial
from typing import Any, Generic, NamedTuple

from aftercrash.api.contract import ANY_RULE, Action, Outcome, Rule, S
from aftercrash.errors import HarnessError


class Continue(NamedTuple, Generic[S]):
    """One allowed result of an atomic step, after which its sequence goes on."""

    state: S
    learned: Hashable = None
    """What the step's `yield` gives back to the sequence."""
    rule: Rule = ANY_RULE


AtomicStep = Callable[[Any], Iterable[Outcome[Any] | Continue[Any]]]
Steps = Generator[AtomicStep, Any, Any]


def in_steps(sequence: Callable[[Action], Steps], state: S, request: Action) -> list[Outcome[S]]:
    """The outcomes of a request's next atomic step. `Model.step` returns them, once for each step.

    `sequence(request)` is a generator of functions, each of which takes the state as it is by then.
    One that gives `Continue` goes on with the sequence, and one that gives `Outcome` ends it.

    The generator is run again from its start to reach each step. So it must depend on nothing but
    the request and what its steps have learned. As with states, equal values count as the same.
    """
    at = request if isinstance(request, Continuation) else _start(sequence, request, repr(request.args))
    return [
        Outcome(each.state, None, each.rule, at.after(each.learned)) if isinstance(each, Continue) else each
        for each in at.step(state)
    ]


class Continuation(Action):
    """A request that is part of the way through its sequence. It has the request's verb and arguments.

    A generator can be neither copied nor compared, so this holds what the steps so far have learned.
    """

    __slots__ = ("_hash", "_learned", "_sequence", "request", "step")

    def __init__(
        self, sequence: Callable[[Action], Steps], request: Action, learned: tuple[Hashable, ...]
    ) -> None:
        self.verb, self.actor, self.args = request.verb, request.actor, request.args
        self._sequence, self.request, self._learned = sequence, request, learned
        # Python takes 1 for True, and a reply that echoes either does not.
        self._key = (sequence, request, repr(request.args), learned, tuple(map(type, learned)))
        self._hash = hash(self._key)
        self.step = self._replay()

    @property
    def before(self) -> str:
        """The name of the function that is its next step."""
        function = self.step.func if isinstance(self.step, partial) else self.step
        return getattr(function, "__name__", type(function).__name__)

    def after(self, learned: Hashable) -> Continuation:
        try:
            hash(learned)
        except TypeError:
            raise HarnessError(
                f"the step {self.before} of {self} learned {learned!r}, which is not hashable; use a tuple"
            ) from None
        return _advance(self, learned)

    def _replay(self) -> AtomicStep:
        steps = self._sequence(self.request)
        try:
            step = next(steps)
            for learned in self._learned:
                step = steps.send(learned)
        except StopIteration:
            raise HarnessError(
                f"the sequence for {self} ran out of steps; its last step must give Outcome(state, reply)"
            ) from None
        if not callable(step):
            raise HarnessError(f"the sequence for {self} yields {step!r}; yield a function of the state")
        return step

    def __hash__(self) -> int:
        return self._hash


@lru_cache(1024)
def _start(sequence: Callable[[Action], Steps], request: Action, written: str) -> Continuation:
    """`written` tells requests apart whose arguments are equal, and of other types."""
    return Continuation(sequence, request, ())


@lru_cache(8192, typed=True)
def _advance(at: Continuation, learned: Hashable) -> Continuation:
    return Continuation(at._sequence, at.request, (*at._learned, learned))
