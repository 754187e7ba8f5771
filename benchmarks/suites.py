"""Scenarios cut to a size that can be run several times over."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from aftercrash import Action, Adapter, Model, Outcome, Scenario, Start, Store
from aftercrash.scenarios import loopx_ownership
from benchmarks.payments import contents

ownership = replace(
    loopx_ownership.scenario,
    name="bench.ownership",
    starts=[loopx_ownership.scenario.starts[0]._replace(depth=(2, 2, 2))],
    calls={},
)

Paid = frozenset[int]


class Payments(Model[Paid]):
    """Each of `count` payments moves its amount between two accounts, once."""

    def __init__(self, count: int) -> None:
        self.count = count

    def initial(self) -> Paid:
        return frozenset()

    def actions(self, state: Paid) -> list[Action]:
        return [Action("pay", amount=amount) for amount in range(1, self.count + 1)]

    def step(self, state: Paid, request: Action) -> list[Outcome[Paid]]:
        return [Outcome(state | {request["amount"]}, request["amount"] not in state)]

    def view(self, state: Paid) -> Any:
        return [sorted(state), [-sum(state), sum(state)]]


class CappedPayments(Payments):
    """Wrong on purpose, for the reduction benchmark: it refuses payment 3 after payments 1 and 2."""

    def step(self, state: Paid, request: Action) -> list[Outcome[Paid]]:
        refused = request["amount"] == 3 and state >= {1, 2} and 3 not in state
        return [Outcome(state, False)] if refused else super().step(state, request)


def read(store: Store) -> Any:
    with store.sqlite("payments.db") as db:
        return contents(db)


ADAPTER = Adapter(Path(__file__).with_name("payments.py"), read, keeps="connections")


def payments(name: str, model: Payments, depth: int) -> Scenario:
    starts = [Start(depth=(depth, depth, depth))]
    return Scenario(name, model, ADAPTER, backends=["sqlite"], faults=["crash"], starts=starts)


small = payments("bench.payments", Payments(6), 3)
large = payments("bench.payments-large", Payments(10), 4)
capped = payments("bench.capped", CappedPayments(12), 1)
