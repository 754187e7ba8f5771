"""A scripted observer, whose review is bound to a task's acceptance criterion and to its Goal instance."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from ..common.goal import GOAL
from ..surfaces import clients as surfaces_clients
from ..turn import driver as turn_driver

if TYPE_CHECKING:
    from aftercrash import Context

FIRST, SECOND = ("ginst_" + letter * 32 for letter in "ab")


def doubt(ctx: Context, todo: str, agent: str, check: list[str], instance: bool) -> None:
    """Give a Todo an owner's criterion, and file a review which says that its work is off goal."""
    from loopx.capabilities.progress_review.receipt import write_progress_review_receipt
    from loopx.control_plane.effect_runtime import effect_runtime_result
    from loopx.control_plane.goals import acceptance

    runtime = ctx.store / "runtime"
    where = {"registry_path": ctx.store / "registry.json", "runtime_root": str(runtime), "goal_id": GOAL}
    document = {
        "objective": "Add 2 and 2.",
        "non_goals": [],
        "scope": {"kind": "selected_work", "todo_ids": [todo]},
        "criteria": [{"id": "sum", "description": "The sum is right.", "validation_argv": check}],
        "bindings": [{"todo_id": todo, "criterion_ids": ["sum"]}],
    }
    revision = acceptance.inspect_goal_acceptance(**where)["provider_revision"]
    acceptance.configure_goal_acceptance(
        **where, document=document, expected_provider_revision=revision, execute=True
    )
    if instance:
        _name_instance(ctx, FIRST)
        binding = {"kind": "bind_existing", "goal_ref": {"goal_id": GOAL, "goal_instance_id": FIRST}}
        acceptance.transition_goal_acceptance_lifecycle(
            runtime_root=runtime, goal_id=GOAL, operation_id="bind", transition=binding
        )

    required = acceptance.inspect_goal_acceptance(**where, agent_id=agent, todo_id=todo)[
        "completion_requirements"
    ]
    asked = {
        "requirements": required,
        "criterion_ids": ["sum"],
        "acceptance": [],
        "goal_id": GOAL,
        "agent_id": agent,
    }
    basis = effect_runtime_result("progress_review.criterion_basis", asked)["binding"]
    scope = {"criterion_binding": basis, "coverage": "declared_file_net_change", "files": ["sum.txt"]}
    run = {"turn_instance_id": "earlier", "agent_id": agent, "todo_id": todo}
    advice = turn_driver.advice("earlier", run, True, ctx.now())
    write_progress_review_receipt(runtime, GOAL, advice | {"evidence_scope": scope})


def replace_instance(ctx: Context) -> None:
    _name_instance(ctx, SECOND)


def standing(ctx: Context) -> Any:
    """Whether the goal's settings in the App show the review's doubt as current, or as withdrawn."""
    with surfaces_clients.app(ctx) as get:
        catalog = get(f"/api/chat/goal-configuration?goal_id={GOAL}")["capability_catalog"]
    [review] = (each for each in catalog["capabilities"] if each["capability_id"] == "progress_review")
    latest = review["observation"]["latest"]
    shown = latest["criterion_current"], latest["drift_signal"]["choice"]
    return {(True, True): "current", (False, None): "withdrawn"}.get(shown, shown)


def _name_instance(ctx: Context, instance: str) -> None:
    file = ctx.store / "registry.json"
    registry = json.loads(file.read_bytes())
    registry["goals"][0]["goal_instance_id"] = instance
    file.write_text(json.dumps(registry))
