"""The oracle: the set of model states that are still possible.

An unknown outcome widens the set, each reply and readback narrows it, and an empty set is a violation.
Calls in flight may take their atomic steps in any order, which is the test for linearizability.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from aftercrash.api.contract import Action, Model, Outcome, Rule, Transition
from aftercrash.api.patterns import differences, matches
from aftercrash.errors import Unavailable
from aftercrash.traces.failure import SERIAL, Failure, Violated, mismatch, show

MOST_CANDIDATES = 20_000


class Done:
    """A call that has taken its last step, and whose reply is not yet heard."""

    __slots__ = ("_key", "reply", "rule")

    def __init__(self, outcome: Outcome[Any]) -> None:
        self.reply, self.rule = outcome.reply, outcome.rule
        self._key = (outcome.rule.name, repr(outcome.reply))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Done) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Flight(NamedTuple):
    call: int
    next: Action | Done
    marks: frozenset[str] = frozenset()
    """The rules that it went through, and the `sometimes` properties that it met."""
    taken: int = 0


class Candidate(NamedTuple):
    state: Any
    flights: tuple[Flight, ...] = ()
    marks: frozenset[str] = frozenset()

    def taken(self, call: int) -> int:
        return next(flight.taken for flight in self.flights if flight.call == call)

    def without(self, calls: Collection[int]) -> tuple[Flight, ...]:
        return tuple(flight for flight in self.flights if flight.call not in calls)


class Doubt(NamedTuple):
    """The oracle as it was when a call ended with no answer, and all that it has been told since, readbacks aside."""

    then: Oracle
    since: tuple[Callable[[Oracle], object], ...] = ()


class Oracle:
    """Its fields are replaced and never changed in place, so a shallow copy is a snapshot."""

    def __init__(self, model: Model[Any]) -> None:
        self.model = model
        self.candidates = [Candidate(model.initial())]
        self.undecided: frozenset[int] = frozenset()
        """Calls that take no step for now."""
        self._doubt: Doubt | None = None

    def states(self) -> list[Any]:
        return list(dict.fromkeys(candidate.state for candidate in self.candidates))

    def invoke(self, call: int, request: Action) -> None:
        self._log(lambda past: past.invoke(call, request))
        flight = Flight(call, request)
        self.candidates = [each._replace(flights=(*each.flights, flight)) for each in self.candidates]

    def hold_back(self, calls: Collection[int]) -> None:
        """The calls take no step until they are released."""
        self._log(lambda past: past.hold_back(calls))
        self.undecided = self.undecided.union(calls)

    def release(self, calls: Collection[int]) -> None:
        self._log(lambda past: past.release(calls))
        self.undecided = self.undecided.difference(calls)

    def respond(self, call: int, verb: str, reply: Any) -> Rule:
        """Narrow the set by a reply, and return the rule that decided it."""
        self._log(lambda past: past.respond(call, verb, reply))
        ended = list(self._ended(call))
        fitting = [(candidate, done) for candidate, done in ended if matches(done.reply, reply, whole=False)]
        if not ended:
            raise Violated(Failure(SERIAL.name, verb, ("reply came",), "to wait", show(reply)))
        if not fitting:
            # A rule that only excuses contention is not the one that a wrong reply breaks.
            usual = [each for each in ended if not each[1].rule.needs_overlap] or ended
            misses = [list(differences(done.reply, reply, whole=False)) for _, done in usual]
            # Nor is one that applies only if a held call has run ahead.
            ahead = [sum(flight.taken for flight in candidate.flights) for candidate, _ in usual]
            nearest = min(range(len(usual)), key=lambda index: (ahead[index], len(misses[index])))
            rule = usual[nearest][1].rule
            raise Violated(mismatch(rule, verb, "reply", misses, reply, self.model.interchangeable))
        self._keep(candidate for candidate, _ in fitting)
        return fitting[0][1].rule

    def expectation(self, call: int) -> Done | None:
        """The usual end of a call."""
        return next((done for _, done in self._ended(call)), None)

    def abandon(self, calls: Collection[int]) -> None:
        """The calls ended after any number of their steps, and nobody heard."""
        if any(flight.call in calls for flight in self.candidates[0].flights):
            self._doubt = self._doubt or Doubt(copy.copy(self))
        self._log(lambda past: past.abandon(calls))
        left = []
        for each in self._closure():
            states = [each.state]
            for flight in each.flights:
                if flight.call in calls and flight.taken and isinstance(flight.next, Action):
                    states = [after for state in states for after in self.model.abandoned(state, flight.next)]
            left += [Candidate(state, each.without(calls), each.marks) for state in states]
        self._keep(left)
        self.release(calls)

    def end_early(self, call: int, allowed: Callable[[Any], bool]) -> bool:
        """Like `abandon`, for only the prefixes that end in an allowed state. If none does, nothing changes."""
        before = self.candidates, self.undecided, self._doubt
        self.abandon((call,))
        if kept := [each for each in self.candidates if allowed(each.state)]:
            self.candidates = kept
        else:
            self.candidates, self.undecided, self._doubt = before
        return bool(kept)

    def suspend(self, call: int) -> None:
        """Like `abandon`, but a call that showed nothing may still do so once it is released."""
        before = self._closure()
        self.abandon((call,))
        self._keep([*self.candidates, *(each for each in before if not each.taken(call))])
        self.hold_back((call,))

    def change(self, how: Callable[[Any], Any]) -> None:
        """Something happened to every candidate, such as a crash or the passing of time."""
        self._log(lambda past: past.change(how))
        self._keep(each._replace(state=how(each.state)) for each in self._closure())

    def lose_power(self) -> None:
        """Our readback may have seen what an unanswered call never synced. Only the target's replies promise it."""
        if self._doubt:
            heard = copy.copy(self._doubt.then)
            for tell in self._doubt.since:
                # A suspended call may account for a reply, and the log holds it only as abandoned.
                with suppress(Violated):
                    tell(heard)
            self._keep([*self.candidates, *(each for each in heard.candidates if not each.flights)])
        self._doubt = None

    def readback(self, view: Any, rule: Rule, verb: str, running: Collection[int] = ()) -> frozenset[str]:
        """Narrow the set by what is stored, and return the marks of which every candidate is sure.

        A `running` call may have decided, and not yet written. So a candidate in which such a call is
        ahead of the store is kept.
        """
        candidates = self._closure()
        views = {each.state: self.model.view(each.state) for each in candidates}
        fitting = {state for state, expected in views.items() if matches(expected, view, whole=True)}
        if not fitting:
            found = [list(differences(each, view, whole=True)) for each in views.values()]
            raise Violated(mismatch(rule, verb, "stored", found, view, self.model.interchangeable))
        for name, holds in self.model.always.items():
            if not (fitting := set(filter(holds, fitting))):
                raise Violated(Failure(name, verb, ("does not hold",), name, f"stored {show(view)}"))
        survivors = [each for each in candidates if each.state in fitting]
        least = {call: min(each.taken(call) for each in survivors) for call in running}
        ahead = [each for each in candidates if any(each.taken(call) > least[call] for call in running)]
        self._keep(Candidate(each.state, each.flights) for each in (*survivors, *ahead))
        return frozenset.intersection(*(each.marks for each in survivors))

    def misfit(self, view: Any) -> tuple[str, ...]:
        """How a readback differs from the nearest state before, within or after the calls in flight."""
        views = [self.model.view(state) for state in dict.fromkeys(each.state for each in self._closure())]
        found = [list(differences(each, view, whole=True)) for each in views]
        return mismatch(SERIAL, "", "stored", found, view, self.model.interchangeable).wrong

    def _log(self, tell: Callable[[Oracle], object]) -> None:
        if self._doubt:
            self._doubt = self._doubt._replace(since=(*self._doubt.since, tell))

    def _ended(self, call: int) -> Iterator[tuple[Candidate, Done]]:
        for each in self._closure():
            for flight in each.flights:
                if flight.call == call and isinstance(flight.next, Done):
                    yield Candidate(each.state, each.without((call,)), each.marks | flight.marks), flight.next

    def _keep(self, candidates: Iterable[Candidate]) -> None:
        self.candidates = list(dict.fromkeys(candidates))

    def _closure(self) -> list[Candidate]:
        found, seen = list(self.candidates), set(self.candidates)
        for candidate in found:
            for successor in self._successors(candidate):
                if successor not in seen:
                    seen.add(successor)
                    found.append(successor)
            if len(found) > MOST_CANDIDATES:
                raise Unavailable(
                    f"more than {MOST_CANDIDATES} model states are possible at once; "
                    "show more of the state in Model.view, or bound Model.background"
                )
        return found

    def _successors(self, candidate: Candidate) -> Iterator[Candidate]:
        state, flights, marks = candidate
        for index, (call, request, met, taken) in enumerate(flights):
            if isinstance(request, Done) or call in self.undecided:
                continue
            for outcome in self.model.step(state, request):
                if outcome.rule.needs_overlap and len(flights) == 1:
                    continue
                flight = Flight(
                    call,
                    outcome.then or Done(outcome),
                    met | marks_of(self.model, state, request, outcome),
                    taken + 1,
                )
                yield Candidate(outcome.state, (*flights[:index], flight, *flights[index + 1 :]), marks)
        for after in self.model.background(state):
            yield Candidate(after, flights, marks)


def marks_of(model: Model[Any], state: Any, request: Action, outcome: Outcome[Any]) -> set[str]:
    """The name of an atomic step's rule, and of each `sometimes` property that it meets."""
    transition = Transition(state, request, outcome.state, outcome.reply, outcome.rule)
    return {outcome.rule.name, *(name for name, met in model.sometimes.items() if met(transition))}
