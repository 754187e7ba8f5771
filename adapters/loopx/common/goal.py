"""Seeds a goal that keeps its Todos and leases in an authority store, on any backend."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .session import daemon

if TYPE_CHECKING:
    from aftercrash import Context

GOAL = "g"
TENANT = "aftercrash"
INBOX = "runtime/.local/manager-context"
"""Where requests, results and delegations are kept. They are files on every backend."""


def seed(ctx: Context, agents: Sequence[str] = ("a", "b"), mode: str = "hard_lease", **entry: Any) -> None:
    """Make registry.json, project/ and runtime/ in the store. `entry` adds to the goal's registry entry."""
    project, runtime = ctx.store / "project", ctx.store / "runtime"
    project.mkdir(exist_ok=True)
    (project / "STATE.md").write_text(
        f"---\ngoal_id: {GOAL}\nhandoff_mode: {mode}\n---\n\n## User Todo\n\n## Agent Todo\n"
    )
    goal = {
        "id": GOAL,
        "status": "active",
        "repo": str(project),
        "state_file": "STATE.md",
        "coordination": {"agent_model": "peer_v1", "registered_agents": list(agents)},
    }
    registry = {"schema_version": "0.1", "common_runtime_root": str(runtime), "goals": [goal | entry]}
    (ctx.store / "registry.json").write_text(json.dumps(registry))
    daemon("seed", root=str(runtime), goal=GOAL, tenant=TENANT, backend=ctx.backend, mode=mode)
