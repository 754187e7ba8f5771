"""Checks a model against its own properties, breadth first, with crashes between the steps of an action."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from aftercrash.api.contract import Action, Model, Transition
from aftercrash.api.scenario import Start
from aftercrash.oracle.space import EndlessAction, atomic_steps, ends, origin
from aftercrash.traces.trace import CLOCK_MOVES, CRASH, LEASE_EXPIRY, clock, seconds_of
from aftercrash.uncollected import uncollected

Node = tuple[Any, Action | None]
"""A state, and the request whose caller is still waiting to retry."""


class Checker:
    def __init__(self, model: Model[Any], faults: Sequence[str], downtime: int) -> None:
        self.model, self._downtime = model, downtime
        self._timed, self._crashes = LEASE_EXPIRY in faults, CRASH in faults
        self.parents: dict[Any, tuple[Any, Any] | str] = {}
        self.transitions = self.depth = 0
        self.exhausted = False
        self.seen: set[str] = set()
        self.gates: set[str] = set()
        self.broken: dict[str, tuple[str, list[str]]] = {}
        self._wanted = dict(model.sometimes)
        self._offered: set[str] = set()
        self._answered: set[str] = set()
        self._next: list[Any] = []
        self._recovers: set[Node] = set()

    @uncollected()
    def explore(self, starts: Sequence[Start], depth: int, most: int, further: bool) -> None:
        """Go to `depth`, or with `further` on until each `sometimes` is seen, within `most` transitions."""
        for start in starts:
            self._reach(origin(self.model, start), f"the set-up {start.name!r}")
        while self._next and (self.depth < depth or (further and self._wanted)):
            level, self._next = self._next, []
            for state in level:
                if self.transitions >= most:
                    return
                self._expand(state)
            self.depth += 1
        self.exhausted = not self._next

    def unseen(self) -> list[str]:
        return list(self._wanted)

    def dead(self) -> list[str]:
        return sorted(self._offered - self._answered)

    def _expand(self, state: Any) -> None:
        model = self.model
        for action in model.actions(state):
            self._offered.add(action.verb)
            if request := model.bind(state, action):
                try:
                    self._follow(state, action, request)
                except EndlessAction:
                    self._break("each action ends", f"{action} goes on for ever", state)
        for after in model.background(state):
            self.transitions += 1
            self._reach(after, (state, "a background step"))
        deadlines = model.deadlines(state) if self._timed else {}
        for action in (clock(label, to) for label in deadlines for to in CLOCK_MOVES):
            if seconds := seconds_of(action, deadlines):
                self.transitions += 1
                self._reach(model.elapse(state, seconds), (state, action))

    def _follow(self, source: Any, action: Action, request: Action) -> None:
        model = self.model
        for state, step, (after, reply, rule, then), taken in atomic_steps(model, source, request):
            self.transitions += 1
            self.seen.add(rule.name)
            if self._wanted:
                transition = Transition(state, step, after, reply, rule)
                for name in [name for name, met in self._wanted.items() if met(transition)]:
                    del self._wanted[name]
            if not then:
                self._answered.add(action.verb)
                if after is not source:
                    self._reach(after, (source, action))
            elif self._crashes:
                for cut in model.abandoned(after, then):
                    left = model.elapse(model.crashed(cut, None), self._downtime)
                    self._reach(left, (source, f"{action!r}, crashed after {taken} steps"), request)

    def _reach(self, state: Any, parent: tuple[Any, Any] | str, unanswered: Action | None = None) -> None:
        if state in self.parents:
            return
        self.parents[state] = parent
        self._next.append(state)
        for name, holds in self.model.always.items():
            if not holds(state):
                self._break(name, "does not hold", state)
        if self.model.eventually:
            self._recover((state, unanswered), state, [])

    def _recover(self, node: Node, source: Any, path: list[Node]) -> None:
        """Follow the fair schedule down every branch. A branch that returns to one of its states never ends."""
        if node in self._recovers:
            return
        if node in path or len(path) > 4 * self.model.recovery_steps:
            self._break("recovery comes to an end", "the fair schedule can go on for ever", source)
            return
        successors = self._fair_steps(node)
        for successor in successors:
            self._recover((successor, None), source, [*path, node])
        if not successors:
            self._judge_end(node[0], source)
        self._recovers.add(node)

    def _judge_end(self, state: Any, source: Any) -> None:
        for name, promise in self.model.eventually.items():
            if promise.done(state):
                continue
            if gate := promise.gate(state):
                self.gates.add(gate)
            else:
                self._break(name, f"is never reached, even assuming {promise.assuming}", source)

    def _fair_steps(self, node: Node) -> list[Any]:
        model, (state, unanswered) = self.model, node
        if unanswered:
            request = model.retry(state, unanswered)
            return list(self._results(state, request)) if request else [state]
        if not (action := model.recover(state)):
            # Weak fairness: a background step that stays possible is taken.
            return [after for after in model.background(state) if after != state]
        if action.verb == "clock":
            return [end.state for end in ends(model, state, action)]
        request = model.bind(state, action)
        return list(self._results(state, request)) if request else []

    def _results(self, state: Any, step: Action) -> Iterator[Any]:
        """Where a request of the fair schedule can end. That schedule makes one call at a time, with faults off."""
        for _, _, outcome, _ in atomic_steps(self.model, state, step, alone=True):
            self.transitions += 1
            if not (outcome.then or outcome.rule.needs_fault):
                yield outcome.state

    def _break(self, name: str, problem: str, state: Any) -> None:
        if name not in self.broken:
            path = []
            while not isinstance(parent := self.parents[state], str):
                state, step = parent
                path.append(step if isinstance(step, str) else repr(step))
            self.broken[name] = (problem, [parent, *reversed(path)])
