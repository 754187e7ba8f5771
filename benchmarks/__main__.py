"""`python -m benchmarks [NAME...]` prints the rows of docs/speed.md."""

import sys
from collections.abc import Callable, Iterable

from benchmarks import commands, guard_speed, logical_query, loopx_speed, python_store, reduction, settlement
from benchmarks.measure import Row

BENCHMARKS: dict[str, Callable[[], Iterable[Row]]] = {
    "scale": python_store.scale,
    "python": python_store.speed,
    "loopx": loopx_speed.crashes,
    "step": loopx_speed.steps,
    "check": loopx_speed.check,
    "reduction": reduction.reduction,
    "settlement": settlement.settlement,
    "commands": commands.commands,
    "wide": commands.wide,
    "query": logical_query.query,
    "guard": guard_speed.guard,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"there is no benchmark {unknown.pop()!r}; there are {', '.join(BENCHMARKS)}")
    for name in sys.argv[1:] or BENCHMARKS:
        for row in BENCHMARKS[name]():
            print(row, flush=True)
