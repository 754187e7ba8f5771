"""Semantic faults to plant in LoopX 2.1.1, which show that `loopx.delegation` can fail."""

from __future__ import annotations

from aftercrash.adapters.loopx import mutant
from aftercrash.model.loopx.delegation import rules as R

_SERVICE = "collaboration_mcp.py"
_RESULTS = "control_plane/collaboration/delegation_results.py"

MUTANTS = (
    mutant(
        "a failed check passes",
        R.WRONG,
        "control_plane/collaboration/delegation_validation.py",
        'if not all(result["passed"] for result in results):',
        "if False:",
    ),
    mutant(
        "work is accepted without its member's adoption",
        R.UNADOPTED,
        _SERVICE,
        'return not error and bool(decision) and decision["decision"] == "adopt"',
        "return True",
    ),
    mutant(
        "an old acceptance stands for changed output",
        R.CHANGED_OUTPUT,
        _SERVICE,
        'if accepted["artifacts"] != row["artifacts"]:',
        "if False:",
    ),
    mutant(
        "only the nearest source is checked",
        R.HISTORY,
        _RESULTS,
        "inputs=self.inputs(binding, operation_brief(self.service, row)))",
        "inputs=[])",
    ),
    mutant(
        "a list shows withdrawn sources as current",
        R.SEE_HELD,
        "control_plane/collaboration/delegation.ts",
        "result.current_use = use;",
        'result.current_use = {...use, state: "current"};',
    ),
    mutant("a retried adoption is recorded again", R.ADOPT, _RESULTS, "if previous is None:", "if True:"),
    mutant(
        "a stale review keeps its doubt",
        R.NEW_TASK,
        "capabilities/progress_review/context.py",
        "current = selected == binding",
        "current = True",
    ),
)
