"""Semantic faults to plant in LoopX 2.1.1, which show that `loopx.successor` can fail."""

from __future__ import annotations

from aftercrash.adapters.loopx import mutant
from aftercrash.model.loopx import successor as R

_DECISION = "control_plane/todos/user_completion.ts"
_CONDITION = "control_plane/todos/resume_condition.ts"

MUTANTS = (
    mutant(
        "a successor is never woken",
        R.WAKE,
        _CONDITION,
        'condition.satisfied = target?.status === "done";',
        "condition.satisfied = false;",
    ),
    mutant(
        "a successor is ready before its prerequisite is done",
        R.LOOKS[R.RUN],
        _CONDITION,
        'condition.satisfied = target?.status === "done";',
        "condition.satisfied = true;",
    ),
    mutant(
        "a successor is woken a second late",
        R.WAKE_ON_TIME,
        _CONDITION,
        "evaluatedAt.milliseconds >= scheduled.milliseconds",
        "evaluatedAt.milliseconds > scheduled.milliseconds",
    ),
    mutant(
        "an approval leaves its requirement",
        R.APPROVE,
        _DECISION,
        "updates.required_decision_scopes = remaining;",
        "",
    ),
    mutant(
        "an approval lifts every requirement",
        R.PARTLY,
        _DECISION,
        "updates.required_decision_scopes = remaining;",
        "updates.required_decision_scopes = [];",
    ),
    mutant(
        "a rejection counts as an approval",
        R.REJECT,
        _DECISION,
        '  if (gate && outcome !== "approve") {\n',
        "  if (false) {\n",
    ),
    mutant("a later approval leaves its Todo blocked", R.UNBLOCK, _DECISION, 'updates.status = "open";', ""),
    mutant(
        "a successor that has lost its gate stays quiet",
        R.LOOKS[R.UNAPPROVED],
        "control_plane/todos/decision_scope.py",
        'TODO_DECISION_SCOPE_PROJECTION_REPAIR.value,\n        "blocked_action_scope": "todo_decision',
        'QUOTA_SKIP.value,\n        "blocked_action_scope": "todo_decision',
    ),
    mutant(
        "the MCP server answers for another agent",
        R.LOOKS[R.RUN],
        "goal_mode_mcp.py",
        "self.should_run_args(goal_id, self.bound_agent_id())",
        'self.should_run_args(goal_id, "b")',
    ),
)
