"""Semantic faults to plant in LoopX 2.1.1, which show that `loopx.monitor` can fail."""

from __future__ import annotations

from aftercrash.adapters.loopx import mutant
from aftercrash.model.loopx import monitor as R

_LANES = "control_plane/todos/summary_lanes.ts"
_OBSERVE = "control_plane/todos/monitor_metadata.ts"

MUTANTS = (
    mutant("a monitor never falls due", R.DUE, _LANES, "row.dueAt !== null && row.dueAt <= now", "false"),
    mutant(
        "a quiet monitor is listed as due",
        R.SEE_QUIET,
        _LANES,
        "row.dueAt !== null && row.dueAt <= now",
        "true",
    ),
    mutant(
        "a poll leaves its monitor due", R.UNCHANGED, _OBSERVE, "if (due) metadata.next_due_at = due;", ""
    ),
    mutant(
        "old news starts a generation",
        R.OLD_NEWS,
        _OBSERVE,
        "(reactivate || resultHash !== previousHash)",
        "true",
    ),
    mutant(
        "old news gets a successor",
        R.NO_SUCCESSOR,
        "control_plane/scheduler/monitor_batch.ts",
        "transition.material_change_applied !== true",
        "false",
    ),
    mutant(
        "a retry is compared by its hash alone",
        R.CONFLICT,
        "control_plane/quota/monitor_poll_commit.ts",
        "const observation: JsonObject = { ...request.observation };",
        "const observation: JsonObject = { result_hash: request.observation.result_hash };",
    ),
    mutant(
        "a retried poll gets a second receipt",
        R.REPLAY,
        "control_plane/quota/monitor_poll_commit.ts",
        '        "quota monitor-poll index record conflicts with its transaction receipt",\n'
        '        "artifact_conflict",\n      );\n    }\n  } else {\n    const currentBytes',
        '        "", "");\n    }\n    await appendJsonLine(receipt.index_path, receipt.index_record);\n'
        "  } else {\n    const currentBytes",
    ),
)
