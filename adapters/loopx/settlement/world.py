"""The world around a Turn: a scripted host and validator, and providers on a durable ledger.

A provider appends whatever it is sent. One that dropped a repeat would hide a double effect.
"""

from __future__ import annotations

import json
import signal
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aftercrash import Context

Json = dict[str, Any]

LEDGER = "ledger.jsonl"
"""In the world's folder."""
EFFECTS = {"durable_writeback": "writeback", "quota_spend": "spend", "terminal_closeout": "closeout"}
"""LoopX's name for each effect, and the model's."""
TODO = "todo_settlement01"
OTHER_TODO = "todo_settlement02"
FOREIGN_REF = "another-operation#durable_writeback"

KINDS = {
    "repair": "repair_required",
    "replan": "replan_required",
    "wait": "wait",
    "user action": "user_action_required",
    "iteration failed": "iteration_failed",
}
CONTINUATIONS: dict[str, Json] = {
    "completion": {"continuation": "active_goal"},
    "successor": {"continuation": "successor", "successor_todo_ids": [OTHER_TODO]},
    "terminal": {"continuation": "no_followup"},
}
HOST_FAILURES = {
    "timed out": "executor_timeout",
    "rate limited": "rate_limited",
    "out of quota": "quota_exhausted",
}
VISION = {
    "schema_version": "goal_vision_replan_contract_v0",
    "state": "active",
    "vision_patch": {"vision_summary": "Take the other route.", "acceptance_summary": "The check passes."},
    "path_delta": {
        "schema_version": "goal_path_delta_v0",
        "outcome": "replan",
        "prior_assumption": "The first route was open.",
        "observed_reality": "The first route is closed.",
        "evidence_refs": ["fixture:route"],
        "changed": ["Take the other route."],
    },
}
DETAILS = {
    "work_evidence": ["artifact:report"],
    "validation_evidence": ["check:report"],
    "progress_observation_json": json.dumps({"result_class": "advanced", "work_item_id": TODO}),
}
VERDICTS: dict[str, Json] = {
    "passes": {"status": "passed", "exit_code": 0},
    "proves progress": {"status": "progress", "exit_code": 3},
    "asks for repair": {"status": "failed", "exit_code": 1, "recovery_kind": "repair_required"},
    "asks for a replan": {"status": "failed", "exit_code": 1, "recovery_kind": "replan_required"},
    "contradictory": {"status": "passed", "exit_code": 1},
    "skips": {"status": "not_required"},
}


class NoAnswer(Exception):
    """A call to the outside world that ends with no word of what it did."""


def host_result(name: str, turn_key: str) -> Json:
    """What the host prints. The classification carries the result's name to the writeback."""
    from loopx.control_plane.turn_driver import executor

    result: Json = {
        "schema_version": "loopx_turn_result_v0",
        "turn_key": "sha256:" + "f" * 64 if name == "foreign" else turn_key,
        "result_kind": "validated_completion"
        if name in CONTINUATIONS
        else KINDS.get(name, "validated_progress"),
        "completed_phases": ["host_execute", "typed_result"],
    }
    if name in ("wait", "user action", "iteration failed", "malformed"):
        return result
    result.update(
        classification=name,
        recommended_action="Go on.",
        next_action="Take the next step.",
        delivery_batch_scale="implementation",
        delivery_outcome="outcome_progress",
    )
    if name == "replan":
        return result | {"path_delta_mode": "material_replan", "agent_vision_json": json.dumps(VISION)}
    if name == "detailed progress":
        result |= {key: value for key, value in DETAILS.items() if key in executor.HOST_RESULT_FIELDS}
        result |= {"summary": "One step was taken.", "path_delta_mode": "unchanged"}
    return result | {"vision_unchanged_reason": "The goal stands."}


class World:
    """The callbacks for one call. `script` names those that misbehave, and how."""

    def __init__(self, ctx: Context, turn: str, script: Mapping[str, str]) -> None:
        self.ctx, self.ledger, self.turn, self.script = ctx, ctx.world / LEDGER, turn, script
        self.ran_host = False

    def callbacks(self) -> dict[str, Callable[..., Any] | None]:
        resolver = None if self.script.get("readback") == "missing" else self.read_back
        return {
            "host_runner": self.host,
            "task_validator": None if self.script.get("validator") == "missing" else self.validate,
            "completion_intent": _completion,
            "writeback": lambda result, effect_ref=None: self.commit("writeback", effect_ref, result),
            "completion_writeback": lambda result, effect_ref=None: self.commit(
                "writeback", effect_ref, result, completes=True
            ),
            "spend": lambda effect_ref=None: self.commit("spend", effect_ref),
            "terminal_closeout": lambda result, effect_ref=None: self.commit(
                "closeout", effect_ref, result, completes=True
            ),
            **dict.fromkeys(("writeback_resolver", "spend_resolver", "terminal_closeout_resolver"), resolver),
            "scheduler": self.schedule,
            "post_settlement": self.observe if "observer" in self.script else None,
        }

    def host(self, request: Json) -> Json:
        self.ran_host = True
        self._append(effect="host")
        way = self.script.get("host", "progress")
        if way == "cancelled":
            _cancel()
        if way == "dies":
            raise NoAnswer
        # LoopX would take a slip in here for a host that failed.
        with self.ctx.fixture("its scripted host"):
            if way not in HOST_FAILURES:
                return host_result(way, request["turn_key"])
            from loopx.control_plane.turn_driver.executor import BuiltInHostError

            typed = hasattr(BuiltInHostError(way), "failure_kind")
            failure = BuiltInHostError(way, **({"failure_kind": HOST_FAILURES[way]} if typed else {}))
        raise failure

    def validate(self, plan: Json, result: Json) -> Json:
        way = self.script.get("validator", "passes")
        if way == "raises":
            raise NoAnswer
        return {"validator_kind": "fixture", "summary": f"The validator {way}.", **VERDICTS[way]}

    def commit(
        self, effect: str, ref: str | None, result: Json | None = None, completes: bool = False
    ) -> Json:
        way = self.script.get(effect)
        if way == "refuses":
            return {"ok": False, "appended": False, "reason": "the provider refuses"}
        if way == "times out":
            raise NoAnswer
        receipt: Json = {"ok": True, "appended": True, **({"effect_ref": ref} if ref else {})}
        if completes and result:
            receipt["completion"] = _completion(result)
        self._append(effect=effect, ref=ref, receipt=receipt, result=result and _name(result))
        if way == "loses its reply":
            raise NoAnswer
        if way == "cancelled":
            _cancel()
        return _spoiled(receipt, way)

    def read_back(self, ref: str) -> Json:
        rows = map(json.loads, self.ledger.read_text().splitlines())
        receipt = next((row["receipt"] for row in rows if row.get("ref") == ref), None)
        match way := self.script.get("readback"):
            case "raises":
                raise NoAnswer
            case "unknown" | "unheard of":
                return {"kind": way}
            case "empty":
                return {"kind": "committed"}
            case "contradictory":
                return {"kind": "absent", "payload": receipt or {"ok": True, "appended": True}}
            case "foreign":
                receipt = receipt or {"ok": True, "appended": True}
        return {"kind": "committed", "payload": _spoiled(receipt, way)} if receipt else {"kind": "absent"}

    def schedule(self, spend: Json) -> Json:
        way = self.script.get("scheduler")
        if way == "raises":
            raise NoAnswer
        disposition = {None: "not_required", "pending": "host_action_required", "fails": "apply_failed"}[way]
        return {"completed": way is None, "acknowledged": False, "disposition": disposition}

    def observe(self, plan: Json, result: Json, evidence: Json) -> Json:
        if self.script["observer"] == "fails":
            raise NoAnswer
        return {"ok": True, "status": "observed"}

    def _append(self, **row: Any) -> None:
        with self.ledger.open("ab", buffering=0) as ledger:
            ledger.write(json.dumps({"turn": self.turn, **row}).encode() + b"\n")


def _completion(result: Json) -> Json:
    return {"todo_id": TODO, **CONTINUATIONS[result["classification"]]}


def _name(result: Json) -> str:
    lost = result["classification"] == "replan" and not result.get("agent_vision", {}).get("path_delta")
    return "a replan without its path delta" if lost else str(result["classification"])


def _spoiled(receipt: Json, way: str | None) -> Json:
    """A true receipt, damaged on its way back."""
    if way == "foreign":
        return receipt | {"effect_ref": FOREIGN_REF}
    if way in ("unclear", "no completion"):
        return {
            key: value
            for key, value in receipt.items()
            if key != ("appended" if way == "unclear" else "completion")
        }
    if "completion" in receipt and way == "another Todo":
        return receipt | {"completion": receipt["completion"] | {"todo_id": OTHER_TODO}}
    if "completion" in receipt and way == "wrong continuation":
        final = receipt["completion"]["continuation"] == "no_followup"
        return receipt | {
            "completion": {"todo_id": TODO, **CONTINUATIONS["completion" if final else "terminal"]}
        }
    return receipt


def _cancel() -> None:
    """What Ctrl-C does. A shell may have started this process with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.raise_signal(signal.SIGINT)
