"""Wire input for the Turn's two decoders, by the names that model/loopx/settlement/boundary.py uses."""

from __future__ import annotations

import copy
import json
import subprocess
from pathlib import Path
from typing import Any

from .world import FOREIGN_REF, VISION, Json, host_result

OMIT: Any = object()
WRITEBACK, SPEND = "durable_writeback", "quota_spend"
RECEIPT = {"ok": True, "appended": True}
REPLAN = {"path_delta_mode": "material_replan", "agent_vision_json": json.dumps(VISION)}

RESULTS: dict[str, dict[str, tuple[str, Json]]] = {
    "illegal results": {
        "another schema": ("progress", {"schema_version": "loopx_turn_result_v9"}),
        "another Turn's key": ("foreign", {}),
        "a failure kind": ("progress", {"result_kind": "writeback_failed"}),
        "phases that the host can't complete": (
            "progress",
            {"completed_phases": ["host_execute", "typed_result", "validation"]},
        ),
        "an unknown field": ("progress", {"validated": True}),
        "progress with no next action": ("progress", {"next_action": None}),
        "a stop with a path delta": ("wait", REPLAN),
        "progress with a path delta": ("replan", {"result_kind": "validated_progress"}),
        "a replan that is also unchanged": ("replan", {"vision_unchanged_reason": "The goal stands."}),
        "a replan with no vision": ("replan", {"agent_vision_json": ""}),
        "a completion with no lifecycle adapter": ("completion", {}),
    },
    "supported results": {
        "summary omitted": ("progress", {}),
        "summary null": ("progress", {"summary": None}),
        "summary cleared": ("progress", {"summary": ""}),
        "path delta omitted": ("progress", {"path_delta_mode": OMIT}),
        "path delta cleared": ("progress", {"path_delta_mode": "", "agent_vision_json": ""}),
    },
    "results with memory off": {
        "a reflection": ("progress", {"reward_memory_reflection_json": '{"lesson": "Check first."}'}),
        "an oversized reflection": ("progress", {"reward_memory_reflection_json": "x" * 5000}),
    },
}


def decode(plan: Json, group: str) -> dict[str, str]:
    if group in RESULTS:
        return {name: _admit(plan, *case) for name, case in RESULTS[group].items()}
    return {name: _reduce(request) for name, request in _settlements(plan)[group].items()}


def decide(plan: Json) -> Json:
    """Run the decision alone, in a Node process where its IO and its clocks can be watched."""
    from loopx.control_plane import turn_driver

    requests = {name: request for group in _settlements(plan).values() for name, request in group.items()}
    module = Path(turn_driver.__file__).with_name("settlement.ts").as_uri()
    probe = ["node", "--no-warnings", str(Path(__file__).with_name("purity.mjs")), module]
    done = subprocess.run(probe, input=json.dumps(requests), stdout=subprocess.PIPE, text=True, check=True)
    impure: Json = json.loads(done.stdout)
    return impure


def _admit(plan: Json, name: str, changes: Json) -> str:
    from loopx.control_plane.turn_driver import validate_loopx_turn_host_result

    key = plan["transaction"]["turn_key"]
    plain = validate_loopx_turn_host_result(
        plan, host_result("progress", key) | {"path_delta_mode": "unchanged"}
    )
    verdict = validate_loopx_turn_host_result(plan, _changed(host_result(name, key), changes))
    return "refused" if not verdict["ok"] else "as plain" if verdict == plain else "admitted"


def _reduce(request: Json) -> str:
    from loopx.control_plane import effect_runtime

    try:
        reduction = effect_runtime.effect_runtime_result("turn.settlement.reduce", request)
    except effect_runtime.EffectRuntimeRemoteError:
        return "refused"
    effects = ", ".join(f"{each['action']} {each['step_kind']}" for each in reduction["provider_effects"])
    return effects or {"failed": "refused", "complete": "complete"}[reduction["decision"]]


def _settlements(plan: Json) -> dict[str, dict[str, Json]]:
    transaction = plan["transaction"]
    phases, effect_id = transaction["phases"], transaction["settlement_plan"]["identity"]["effect_id"]

    def intents(*steps: str, ref: str = "") -> Json:
        prepared = {
            step: {"status": "prepared", "effect_ref": ref or f"{effect_id}#{step}"} for step in steps
        }
        return {"effect_attempts": prepared}

    def identity(**changes: Any) -> Json:
        changed = copy.deepcopy(transaction)
        changed["settlement_plan"]["identity"] = _changed(changed["settlement_plan"]["identity"], changes)
        return {"transaction_plan": changed}

    def readback(**observation: Any) -> Json:
        return intents(WRITEBACK) | {"provider_observations": {WRITEBACK: observation}}

    def returned(payload: Json) -> Json:
        return intents(WRITEBACK) | {
            "returned_provider_attempt": {"step_kind": WRITEBACK, "payload": payload}
        }

    written = {"completed_phases": phases[:4], "writeback_payload": RECEIPT}
    spent = written | {"completed_phases": phases[:5], "quota_spend_payload": RECEIPT}
    records = ("effect_attempts", "provider_observations")
    optional = (
        *records,
        *("writeback_payload", "quota_spend_payload", "terminal_closeout_payload"),
        *("failed_provider_attempt", "returned_provider_attempt", "committed_effect_id", "turn_result_kind"),
    )
    groups: dict[str, dict[str, Json]] = {
        "illegal settlements": {
            "the old request version": {"schema_version": "loopx_turn_settlement_transaction_v0"},
            "no validation": {"completed_phases": phases[:2]},
            "a spend with no writeback": spent | {"completed_phases": [*phases[:3], SPEND]},
            "a phase with no receipt": written | {"writeback_payload": None},
            "two intents": intents(WRITEBACK, SPEND),
            "an intent out of order": intents(SPEND),
            "another operation's intent": intents(WRITEBACK, ref=FOREIGN_REF),
            "another operation's receipt": written
            | {"writeback_payload": RECEIPT | {"effect_ref": FOREIGN_REF}},
            "another operation's journal": {"committed_effect_id": "another-operation"},
            "a readback with no intent": readback(kind="absent") | {"effect_attempts": {}},
            "a return and a readback together": readback(kind="absent") | returned(RECEIPT),
            "a closeout for progress": {"terminal_closeout_required": True},
            "a closeout that nobody asked for": spent | {"terminal_closeout_payload": RECEIPT},
            "an intent after the last effect": spent | intents(SPEND),
            "a failure kind that completes": spent | {"turn_result_kind": "writeback_failed"},
            "a Todo id that is no string": identity(todo_id=7),
            "an unknown identity version": identity(schema_version="quota_settlement_identity_v9"),
        },
        "supported settlements": {
            "optional fields omitted": dict.fromkeys(optional, OMIT),
            "optional fields null": dict.fromkeys(optional),
            "optional fields cleared": {name: {} for name in records} | {"committed_effect_id": ""},
            "an identity with no version": identity(schema_version=OMIT),
            "an intent": intents(WRITEBACK),
            "absent, payload omitted": readback(kind="absent"),
            "absent, payload null": readback(kind="absent", payload=None),
            "a return with no ref": returned(RECEIPT),
            "a readback with no ref": readback(kind="committed", payload=RECEIPT),
            "a refusal": returned({"ok": False, "appended": False}),
            "written back": written,
            "spent, with a closeout to come": spent
            | {"terminal_closeout_required": True, "turn_result_kind": "validated_completion"},
            "spent": spent,
        },
    }
    validated = {
        "schema_version": "loopx_turn_settlement_transaction_v1",
        "transaction_plan": transaction,
        "transaction_phases": phases,
        "completed_phases": phases[:3],
        "terminal_closeout_required": False,
        "turn_result_kind": "validated_progress",
    }
    return {
        group: {name: _changed(validated, case) for name, case in cases.items()}
        for group, cases in groups.items()
    }


def _changed(base: Json, changes: Json) -> Json:
    return {key: value for key, value in (base | changes).items() if value is not OMIT}
