"""`aftercrash check`: explores a model alone, and checks its own properties."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

from packaging.version import Version

from aftercrash.api.scenario import PROFILES, Subject
from aftercrash.oracle.checker import Checker
from aftercrash.oracle.space import vet
from aftercrash.project import catalog
from aftercrash.report.terminal import draw

VERDICTS = {0: "PASS", 1: "VIOLATION", 3: "INCONCLUSIVE"}


def check(sources: Sequence[catalog.Source], profile: str, depth: int | None, most: int) -> int:
    codes = []
    for source in sources:
        scenario = catalog.load(source)
        target = scenario.adapter.target
        model = scenario.model_for(Subject(Version((target and target.pin) or "0"), scenario.backends[0]))
        vet(model, scenario.starts)
        checker, started = Checker(model, scenario.faults, scenario.downtime), time.perf_counter()
        planned = max(start.depth[PROFILES.index(profile)] for start in scenario.starts)
        checker.explore(scenario.starts, depth or max(planned, 1), most, further=depth is None)
        seconds = time.perf_counter() - started
        codes.append(1 if checker.broken else 3 if checker.unseen() else 0)
        draw([f"{VERDICTS[codes[-1]]}  {source.name} · the model alone"])
        draw(_lines(checker, seconds))
    return 1 if 1 in codes else max(codes)


def _lines(checker: Checker, seconds: float) -> Iterator[str]:
    reach = "every reachable state" if checker.exhausted else f"complete to depth {checker.depth}"
    rate = checker.transitions / max(seconds, 1e-6)
    yield f"  {len(checker.parents):,} states, {checker.transitions:,} transitions ({rate:,.0f} a second) · {reach}"
    lists: dict[str, Any] = {
        "never seen": checker.unseen(),
        "dead actions, which never have an outcome": checker.dead(),
        "rules that never decide": [
            rule.name for rule in checker.model.rules if rule.name not in checker.seen
        ],
        "gates at which recovery may stand": sorted(checker.gates),
    }
    yield from (f"  {label}: {'; '.join(items)}" for label, items in lists.items() if items)
    for name, (problem, path) in checker.broken.items():
        yield f"  {name}: {problem}, after"
        yield from (f"    {number}  {step}" for number, step in enumerate(path, 1))
