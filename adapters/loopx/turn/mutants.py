"""Semantic faults to plant in LoopX 2.1.1, where a Turn meets its real providers and its goal's fence."""

from __future__ import annotations

from aftercrash import Mutant, Rule
from aftercrash.adapters.loopx import mutant
from aftercrash.model.loopx import fence as turn_fence
from aftercrash.model.loopx.turn import rules as R

_COMMAND = "cli_commands/turn_run_once.py"
_COMPLETION = "cli_commands/turn_todo_writeback.py"


def _mutant(name: str, breaks: Rule, file: str, old: str, new: str) -> Mutant:
    """Each is searched for under the one fault that it needs, or the cheapest if it needs none."""
    fault = "crash" if breaks in (R.OWES_SPEND, R.OWES_WRITEBACK) else "lost-response"
    return mutant(name, breaks, file, old, new, faults=(fault,))


MUTANTS = (
    _mutant(
        "a validator's exit status of 1 passes",
        R.WRONG_OUTPUT,
        "control_plane/turn_driver/command_validation.py",
        "if completed.returncode != 0:",
        "if completed.returncode > 1:",
    ),
    _mutant(
        "a completion ignores edits to its Todo",
        R.REWORDED,
        _COMPLETION,
        "expected_todo_text_sha256=expected_todo_text_sha256,\n            require_captured_todo_text=True,",
        "",
    ),
    _mutant(
        "a Turn is admitted on the slot after the last",
        R.THROTTLED,
        "quota.py",
        "if spent_slots >= allowed_slots:",
        "if spent_slots > allowed_slots:",
    ),
    _mutant(
        "an absent spend is read back as committed",
        R.OWES_SPEND,
        _COMMAND,
        "                event = readback.spend_event\n                if run is not None",
        "                event = readback.spend_event\n                if run is None:\n"
        '                    return {"kind": "committed", "payload": {"ok": True, "appended": True}}\n'
        "                if run is not None",
    ),
    _mutant(
        "a writeback whose event was lost stays unknown",
        R.OWES_SPEND,
        _COMMAND,
        "event = readback.writeback_event\n",
        "event = readback.writeback_event\n                if run is not None and event is None:\n"
        '                    return {"kind": "unknown", "reason": "no event"}\n',
    ),
    _mutant(
        "a Todo's own completion is refused on its retry",
        R.OWES_WRITEBACK,
        _COMMAND,
        'completion.get("changed") or completion.get("idempotent_replay")',
        'completion.get("changed")',
    ),
)

FENCE_MUTANTS = (
    _mutant(
        "any instance of a goal passes for the current one",
        turn_fence.STALE,
        "control_plane/goals/first_party_host_runtime.ts",
        "if (!sameGoalRef(planned.value, current.goalRef)) {",
        "if (false) {",
    ),
    _mutant(
        "effects are sent without being admitted",
        turn_fence.DRAINS,
        "control_plane/turn_driver/executor.py",
        "source_effects=(\n                goal_admission.turn_effect_admission(",
        "source_effects=(\n                None and goal_admission.turn_effect_admission(",
    ),
)
