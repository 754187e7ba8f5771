"""Estimates what trials cost, in calls of the target. It reads no clock, so every machine plans the same work."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from aftercrash.execute.job import Job
from aftercrash.oracle.space import origin, usual_end
from aftercrash.sandbox.memory import Memory
from aftercrash.search.cases import Case
from aftercrash.search.trials import DEPTH, Trial
from aftercrash.traces.trace import CRASH, POWER_LOSS, RESTART, RETRY

RESTART_CALLS = 10
"""What a real kill costs, where most trials need none."""


class Prices:
    def __init__(self, job: Job) -> None:
        self._model, self._memory = job.model, Memory.of(job.scenario.adapter)
        self._paid: set[Hashable] = set()
        self._states: dict[Hashable, Any] = {}
        self._recoveries: dict[Any, int] = {}

    def of(self, trial: Trial) -> int:
        case = trial.case
        own = trial.calls + (0 if trial.tier == DEPTH else self._recovery(case))
        if self._kills(trial) and self._memory.reuses_processes:
            own += RESTART_CALLS
        if trial.by_image:
            return own + (0 if case.identity in self._paid else self._reaching(case) + 1)
        return own + self._reaching(case)

    def pay(self, trial: Trial) -> None:
        """Later trials share its images, and the snapshots on its way."""
        case = trial.case
        if trial.by_image:
            self._paid.add(case.identity)
        self._paid.update((case.start, case.prefix[:length]) for length in range(case.depth))

    def state_before(self, case: Case) -> Any:
        """The state in which a case's step is usually taken."""
        state = self._states.get((case.start, case.prefix))
        if state is None:
            if case.prefix:
                state = self.state_after(case._replace(prefix=case.prefix[:-1], action=case.prefix[-1]))
            else:
                state = origin(self._model, case.start)
            self._states[case.start, case.prefix] = state
        return state

    def state_after(self, case: Case) -> Any:
        state = self.state_before(case)
        end = usual_end(self._model, state, case.action)
        return end.state if end else state

    def _reaching(self, case: Case) -> int:
        if not self._memory.allows_snapshots:
            return case.length - 1
        for length in reversed(range(case.depth)):
            if (case.start, case.prefix[:length]) in self._paid:
                return len(case.prefix) - length
        return case.length - 1

    def _recovery(self, case: Case) -> int:
        model, steps = self._model, 0
        if (steps_known := self._recoveries.get(case.identity)) is not None:
            return steps_known
        state = self.state_after(case)
        while steps < model.recovery_steps and (action := model.recover(state)):
            if not (end := usual_end(model, state, action)):
                break
            state, steps = end.state, steps + 1
        self._recoveries[case.identity] = steps
        return steps

    @staticmethod
    def _kills(trial: Trial) -> bool:
        if trial.by_image:
            return trial.steps[-1].action == RETRY
        return any(
            action == RESTART or (fault and fault.kind in (CRASH, POWER_LOSS))
            for action, fault in trial.steps
        )
