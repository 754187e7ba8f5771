"""Semantic faults to plant in LoopX 2.1.1's Turn driver."""

from __future__ import annotations

from aftercrash import Mutant, Rule
from aftercrash.adapters.loopx import mutant
from aftercrash.model.loopx.settlement import boundary, rules
from aftercrash.traces.failure import WHOLE


def _mutant(name: str, breaks: Rule, file: str, old: str, new: str) -> Mutant:
    return mutant(name, breaks, f"control_plane/turn_driver/{file}", old, new)


MUTANTS = (
    _mutant(
        "the spend is sent before its intent is saved",
        WHOLE,
        "settlement.py",
        "                    if prepare is not None:\n                        prepare(step_kind, effect_ref)\n",
        "                    if step_kind is not SettlementStepKind.QUOTA_SPEND:\n"
        "                        prepare(step_kind, effect_ref)\n",
    ),
    _mutant(
        "a committed spend is sent again",
        rules.ONCE["spend"],
        "settlement_provider.ts",
        'if (observation?.kind === "absent") {',
        'if (observation?.kind === "committed" && step === "quota_spend") {\n'
        '    return { effect: { ...effect, action: "execute_prepared" }, failure: null };\n'
        "  }\n"
        '  if (observation?.kind === "absent") {',
    ),
    _mutant(
        "a readback that raises counts as absent",
        rules.UNKNOWN["closeout"],
        "settlement.py",
        '"kind": "unknown",\n            "reason": f"provider readback raised',
        '"kind": "absent",\n            "reason": f"provider readback raised',
    ),
    _mutant(
        "a completion of another Todo is accepted",
        rules.EVIDENCE,
        "settlement.ts",
        "if (outcome.todo_id !== identity.todo_id) {",
        "if (!outcome.todo_id) {",
    ),
    _mutant(
        "a missing validator passes",
        rules.NO_EVIDENCE,
        "executor.py",
        "    if validator is None:\n",
        "    if validator is None:\n"
        '        return _task_validation_receipt(status="passed", validator_kind="none", summary="skipped")\n',
    ),
    _mutant(
        "a retry after a failed criterion runs the host again",
        rules.CRITERION,
        "executor.py",
        '            and journal.get("validation_stage") != "task_postcondition"\n',
        "",
    ),
    _mutant(
        "the host gets one attempt more than its budget",
        rules.BUDGET,
        "turn_journal.ts",
        "Number(attempt) >= Number(retry.max_attempts)",
        "Number(attempt) > Number(retry.max_attempts)",
    ),
    _mutant(
        "each process has a lane of its own",
        rules.NEXT_TURN,
        "lane_fence.py",
        'f"{readable}-{digest}.lane"',
        "f\"{readable}-{digest}-{__import__('os').getpid()}.lane\"",
    ),
    _mutant(
        "inspection calls a prepared writeback absent",
        rules.DOUBTS,
        "turn_journal_effect_readback.ts",
        'pending("durable_writeback") || pending("terminal_closeout") ? null : false',
        "false",
    ),
    _mutant(
        "two intents at once are admitted",
        boundary.ILLEGAL,
        "settlement_provider.ts",
        "prepared.length !== 1 || prepared[0][0] !== step",
        "prepared[0][0] !== step",
    ),
    _mutant(
        "the decision stamps its input with the time",
        boundary.PURE,
        "settlement.ts",
        "  const request = decodeRequest(value);\n",
        "  const request = decodeRequest(value);\n  request.transaction_plan.decided_at = Date.now();\n",
    ),
)
