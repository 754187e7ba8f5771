"""Reads tasks, operations and spends into the shape of the delegation model's view."""

from __future__ import annotations

from collections import Counter
from typing import Any

from aftercrash import Store
from aftercrash.adapters.loopx.common.authority import read_authority
from aftercrash.adapters.loopx.delegation.records import executions, number_of, output, status
from aftercrash.adapters.loopx.turn import reader as turn_reader
from aftercrash.adapters.loopx.turn import script as turn_script
from aftercrash.adapters.loopx.turn.records import lines, reviews

_ANSWERS = {text: name for name, text in turn_script.ANSWERS.items()}


def read(store: Store) -> dict[str, Any]:
    todos = sorted(read_authority(store).head["todos"], key=lambda todo: number_of(todo["text"]))
    log, effects = Counter(lines(store.world / turn_script.LOG)), Counter(turn_reader.effects(store.path))
    operations = {}
    for name, (file, record) in executions(store.path).items():
        operations[number_of(name)] = {
            "status": status(record),
            "host runs": log[f"host {name}"],
            "writebacks": effects[("writeback", record.get("turn_instance_id"))],
            "spends": effects.pop(("spend", record.get("turn_instance_id")), 0),
            "stop": file.with_suffix(".stop.json").exists(),
            "adopted into": [
                number_of(each["consumer_operation_id"]) for each in record.get("adoptions", ())
            ],
        }
    strays = sum(count for (kind, _), count in effects.items() if kind == "spend")
    return {
        "tasks": [_task(store, todo) for todo in todos],
        "operations": [operations[number] for number in sorted(operations)],
        "reviews": len(reviews(store.path)),
        **({"spends of no operation": strays} if strays else {}),
    }


def _task(store: Store, todo: dict[str, Any]) -> dict[str, Any]:
    written = lines(output(store.path, number_of(todo["text"])))
    answer = _ANSWERS[written[-1]] if written else None
    return {"owner": number_of(todo["claimed_by"]), "done": todo["status"] == "done", "answer": answer}
