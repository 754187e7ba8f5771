"""One call that runs or resumes a Turn: host, validator, writeback, spend, closeout, scheduler.

The call's arguments say how the host, the validator and each provider behave this time; whatever is not
named behaves well. Each stage yields the Turn as it stands after each durable step, so a crash leaves one
of those states. The first step that has a reply ends the call.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from aftercrash import ANY, Action, OneOf, Rule
from aftercrash.model.loopx.settlement import rules
from aftercrash.model.loopx.settlement.rules import EFFECTS
from aftercrash.model.loopx.settlement.state import (
    BAD_COMPLETIONS,
    BAD_READBACKS,
    BUDGETS,
    CONTINUATIONS,
    FAILURES,
    FINISHED,
    MATERIAL,
    NO_VERDICTS,
    PENDING,
    SECOND_TURN,
    STOPS,
    VERDICTS,
    Turn,
)

ANSWERS = {"loses its reply": "none", "cancelled": "none", "foreign": "invalid", "unclear": "unclear"}
AFTER = {"none": rules.AFTER_SILENCE, "invalid": rules.AFTER_EVIDENCE}


class Step(NamedTuple):
    turn: Turn
    rule: Rule
    reply: dict[str, Any] | None = None


class Call:
    def __init__(self, release: tuple[int, ...], request: Action, start: Turn) -> None:
        self.release, self.request, self.start = release, request, start
        self.turn = start
        self.rule = rules.SETTLES
        """The rule of the latest step, which stays in force until a step names another."""

    def steps(self, refuses: bool) -> Iterator[Step]:
        for step in chain(self.admit(refuses), self.host(), self.validate(), self.settle(), self.schedule()):
            yield step
            if step.reply is not None:
                return

    def admit(self, refuses: bool) -> Iterator[Step]:
        turn = self.turn
        if turn.status in FINISHED:
            yield self.answer(rules.REPLAYS, replayed=True)
        elif turn.status == "failed" and not self.request.get("retry"):
            yield self.answer(rules.RETRY_GATE, replayed=True)
        elif turn.spent_budget() and turn.status == "failed":
            yield self.answer(rules.BUDGET, status="blocked")
        elif turn.spent_budget():
            yield self.answer(rules.BUDGET_INTERRUPTED, status=ANY)
        elif refuses:
            self.change(budget=turn.host_runs)
            yield self.answer(rules.MAY_REFUSE, status="blocked")
        elif turn.status == PENDING:
            yield self.step(rules.CADENCE_RESUMES)
        elif turn.result:
            yield self.step(rules.SAVED, status="in_progress", failure="")
        else:
            yield self.step(
                rules.HOST_AGAIN if turn.status else rules.SETTLES, status="in_progress", failure=""
            )
        if turn.result and turn.failure == "validation_failed":
            yield self.step(rules.RECHECK)

    def host(self) -> Iterator[Step]:
        if self.turn.result:
            return
        host = self.request.get("host", "progress")
        yield self.step(attempts=self.turn.attempts + 1)
        yield self.step(host_runs=self.turn.host_runs + 1)
        if host == "cancelled":
            yield self.end(rules.CANCELLED, status="cancelled")
        budget = BUDGETS.get(host) if rules.TRANSIENT.holds_for(self.release) else None
        self.change(budget=budget, lasting=False)
        if budget:
            yield self.fail(
                "host_failure", rules.TRANSIENT, retryable=True, attempt=self.turn.attempts, budget=budget
            )
        elif host in ("out of quota", "dies", *BUDGETS):
            self.change(lasting=True)
            yield self.fail("host_failure", rules.HOST_FAILS, retryable=False)
        elif host in ("malformed", "foreign"):
            yield self.fail("validation_failed", rules.CANDIDATE)
        else:
            yield self.step(result=host)

    def validate(self) -> Iterator[Step]:
        verdict = self.request.get("validator")
        if self.turn.result in STOPS:
            self.change(status="stopped", validated=True)
            yield self.end(rules.STOPS)
        elif self.turn.validated:
            return
        elif verdict in VERDICTS:
            yield self.fail(
                "validation_failed", rules.CRITERION, validation="failed", recovery=VERDICTS[verdict]
            )
        elif verdict in NO_VERDICTS:
            doubt, recovery = OneOf("inconclusive", "unavailable"), OneOf(*VERDICTS.values())
            yield self.fail("validation_failed", rules.NO_EVIDENCE, validation=doubt, recovery=recovery)
        else:
            yield self.step(validated=True)

    def settle(self) -> Iterator[Step]:
        for index in range(self.turn.checkpointed, len(self.turn.effects())):
            if self.turn.prepared:
                yield self.read_back(index)
            if self.turn.committed == index:
                yield from self.send(index)
            yield self.step(prepared=False, answer="", checkpointed=index + 1)

    def read_back(self, index: int) -> Step:
        effect, readback, there = EFFECTS[index], self.request.get("readback"), self.turn.committed > index
        if readback in BAD_READBACKS or (readback in BAD_COMPLETIONS and self.completes(index) and there):
            return self.fail(FAILURES[index], rules.UNKNOWN[effect])
        return self.step(AFTER.get(self.turn.answer, rules.ONCE[effect]) if there else rules.ABSENT[effect])

    def send(self, index: int) -> Iterator[Step]:
        failure, way = FAILURES[index], self.request.get(EFFECTS[index])
        yield self.step(prepared=True)
        if way == "refuses":
            yield self.step(prepared=False)
            yield self.fail(failure, rules.REFUSED, provider_refused=True)
        if way == "times out":
            yield self.end(rules.SILENT, status="no answer")
        answer = "invalid" if way in BAD_COMPLETIONS and self.completes(index) else ANSWERS.get(way, "")
        yield self.step(committed=index + 1, answer=answer)
        if way == "cancelled":
            yield self.end(rules.CANCELLED, status="cancelled")
        elif answer == "none":
            yield self.end(rules.SILENT, status="no answer")
        elif answer == "unclear":
            self.change(status="failed", failure=failure)
            yield self.answer(rules.UNCLEAR, provider_refused=False)
        elif answer:
            yield self.fail(failure, rules.EVIDENCE)

    def schedule(self) -> Iterator[Step]:
        turn, way, observed = self.turn, self.request.get("scheduler"), self.request.get("observer")
        if way == "raises":
            yield self.end(rules.CADENCE, status="no answer")
        if way:
            self.change(status=PENDING, cadence=f"{way}, with an observer" if observed else way)
        else:
            self.change(status="committed", cadence="")
        said = {"receipts": ["validation", *turn.effects()], "continuation": CONTINUATIONS.get(turn.result)}
        if turn.status == PENDING and observed:
            yield self.answer(rules.PROJECTION_RESUMES, **said)
        elif way and turn.cadence and not turn.cadence.startswith(way):
            yield self.answer(rules.CADENCE_AGAIN, **said)
        elif way:
            yield self.end(rules.CADENCE, **said)
        elif observed:
            yield self.end(rules.PROJECTION, **said)
        elif self.start.status:
            # A resumed Turn ends under the rule by which it was resumed.
            yield self.end(self.rule, **said)
        elif turn.result == "terminal":
            yield self.end(rules.CLOSES, **said)
        else:
            yield self.end(rules.NEXT_TURN if self.request["turn"] == SECOND_TURN else rules.SETTLES, **said)

    def completes(self, index: int) -> bool:
        """Whether this effect is the one that completes the Todo."""
        return self.turn.result in CONTINUATIONS and index == (2 if self.turn.result == "terminal" else 0)

    def change(self, **changes: Any) -> None:
        self.turn = self.turn._replace(**changes)

    def step(self, rule: Rule | None = None, **changes: Any) -> Step:
        self.change(**changes)
        self.rule = rule or self.rule
        return Step(self.turn, self.rule)

    def fail(self, failure: str, rule: Rule, **said: Any) -> Step:
        self.change(status="failed", failure=failure)
        return self.end(rule, **said)

    def end(self, rule: Rule, **said: Any) -> Step:
        """An end that any result may come to. A saved replan comes to it under a rule of its own."""
        return self.answer(rules.SAVED_REPLAN if self.start.result == "replan" else rule, **said)

    def answer(self, rule: Rule, **said: Any) -> Step:
        """An end whose rule names its situation, whatever the result is."""
        start, end = self.start, self.turn
        ran_host = {"ran_host": end.host_runs > start.host_runs}
        if "status" in said:
            return Step(end, rule, ran_host | said)
        reply: dict[str, Any] = {"ok": end.status != "failed", "status": end.status, "replayed": False}
        # A closing goal may fail a Turn that has no result yet, and no document names that failure.
        reply |= {**ran_host, "result": end.failure or (MATERIAL | STOPS).get(end.result, ANY)}
        for index, key in enumerate(("wrote", "spent")):
            # The documents don't say which call reports an effect that one sent and another read back.
            if not any(turn.checkpointed == index < turn.committed for turn in (start, end)):
                reply[key] = start.checkpointed <= index < end.checkpointed
        return Step(end, rule, reply | said)
