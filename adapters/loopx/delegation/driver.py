"""Drives `loopx delegation`, with its real worker, Turn and validator, and a scripted member."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..common import goal, session
from ..common.session import Reply, done
from ..surfaces import driver as surfaces_driver
from ..surfaces.children import Child, held_back
from ..turn import script as turn_script
from ..turn.records import lines
from . import review as delegation_review
from .records import executions, member, number_of, operation, output, status

if TYPE_CHECKING:
    from aftercrash import Context

CONFIG, CHAT, SLOW, HOST_PID = ".loopx/config/delegations.json", "lead", "slow", "host.pid"
RIGHT = turn_script.ANSWERS["right"] + "\n"

_HANGS = 'echo $$ > "$3"; echo "host $2" >> "$1"; exec sleep 600'
_CHECK = '[ ! -e "$2" ] || sleep 16; [ "$(tail -n 1 "$1")" = 4 ]'


class Driver(surfaces_driver.Driver):
    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self.config = ctx.store / "project" / CONFIG

    @staticmethod
    def preload(ctx: Context) -> None:
        surfaces_driver.Driver.preload(ctx)
        session.keep_parsers("delegation", "manager-inbox")

    def hire(self, members: int) -> Reply:
        """A member, a workspace and a Todo for each task, and a conversation from which the App shows them."""
        from loopx.chat_store import ChatSessionStore

        tasks = range(1, members + 1)
        self.config.parent.mkdir(parents=True)
        _put(self.config, json.dumps({"schema_version": "loopx_local_delegation_v0", "bindings": []}))
        agents = ["a", *map(member, tasks)]
        replies = [
            done(
                self.command(
                    "configure-goal", registered_agent=agents, subagent_execution_config=CONFIG, execute=True
                )
            )
        ]
        for task in tasks:
            output(self.ctx.store, task).parent.mkdir()
            check = json.dumps(self._check(task))
            replies.append(
                self.create(f"task-{task}", claimed_by=member(task), validation_command_json=check)
            )
        chat = {"agent_id": "codex", "adapter_kind": "codex_app_server", "upstream_thread_id": CHAT}
        chats = ChatSessionStore(self.ctx.store / "runtime")
        chats.create_session(session_id=CHAT, goal_id=goal.GOAL, channel_id=f"goal.{goal.GOAL}", **chat)
        return next((reply for reply in replies if not reply["ok"]), {"ok": True})

    # The requester's commands. Each waits for the worker that it launches.

    def start(self, op: int, launches: bool = True, **script: Any) -> Reply:
        with held_back() as workers:
            started = self._begin(op, **script)
        return self._await(op, started, workers if launches else [])

    def interrupt(self, op: int) -> Reply:
        with held_back() as workers:
            started = self._begin(op, host="hangs")
        if not workers:
            return _reply(started)
        worker = workers[0]()
        while worker.poll() is None and not lines(self.ctx.world / turn_script.LOG):
            time.sleep(0.05)
        stopped = self.stop(op)
        if stopped.get("phase") != "settled":
            # A stop that is still winding down asks to be repeated.
            worker.wait()
            stopped = self.stop(op)
        lives = any(map(_lives, lines(self.ctx.world / HOST_PID)))
        worker.wait()
        return stopped | {"host lives": lives}

    def read(self, op: int) -> Reply:
        payload = self._delegation("read", op)
        if payload.get("status") == "accepted":
            self.ctx.memo[operation(op)] = payload["artifacts"][0]["text"]
        return _reply(payload)

    def rejoin(self, op: int) -> Reply:
        return self._launch("resume", op)

    def revalidate(self, op: int) -> Reply:
        return self._launch("revalidate", op)

    def stop(self, op: int) -> Reply:
        payload = self._delegation("stop", op, execute=True)
        return done(payload) | {"phase": payload.get("phase"), "detail": payload.get("reason")}

    def adopt(self, op: int, into: int) -> Reply:
        return _reply(self._delegation("adopt", op, consumer_operation_id=operation(into), execute=True))

    # What people do meanwhile.

    def repair(self, op: int) -> Reply:
        return _put(output(self.ctx.store, op), RIGHT)

    def amend(self, op: int) -> Reply:
        return _put(file := output(self.ctx.store, op), file.read_text() + RIGHT)

    def restore(self, op: int) -> Reply:
        return _put(file := output(self.ctx.store, op), file.read_text().removesuffix(RIGHT))

    def slow_down(self) -> Reply:
        return _put(self.ctx.world / SLOW, "")

    def hand_over(self) -> Reply:
        return self._update_task(claimed_by=member(2))

    def advise(self, instance: bool = False) -> Reply:
        delegation_review.doubt(self.ctx, self.ctx.memo["task-1"], member(1), self._check(1), instance)
        return self._advice()

    def reword(self) -> Reply:  # type: ignore[override]
        return self._advice(self._update_task(text="In decimals, task-1"))

    def recreate(self) -> Reply:
        delegation_review.replace_instance(self.ctx)
        return self._advice()

    # What a person is shown.

    def by_cli(self) -> Any:
        return _listed(self._delegation("operations"))

    def mcp_server(self) -> Any:
        from loopx.collaboration_mcp import create_server

        store = self.ctx.store
        return create_server(
            store / "runtime", store / "registry.json", goal.GOAL, "a", store / "project", self.config
        )

    def by_mcp(self, call: Callable[..., Any]) -> Any:
        return _listed(call("list_delegations"))

    def by_app(self, get: Callable[..., Any]) -> Any:
        path = f"/api/chat/sessions/{CHAT}/loopx"
        configured = get(
            path, {"operation": "configure", "settings": {"agent_id": "a", "token_budget": 1000}}
        )
        return _listed(get(path, {"operation": "operations"}) if configured["ok"] else configured)

    # What the commands share.

    def _begin(
        self,
        op: int,
        task: int = 0,
        uses: Sequence[int] = (),
        host: str = "right",
        adopts: bool = True,
        purpose: str = "a sum",
    ) -> dict[str, Any]:
        task = task or op
        self._bind(op, task, host)
        brief = {
            "schema_version": "collaboration_brief_v0",
            "purpose": purpose,
            "context": "Add 2 and 2.",
            "constraints": ["None"],
            "inputs": [self._supply(task, source) for source in uses],
            "acceptance": ["The Todo's check"],
            "return_requirement": "The sum",
        }
        _put(file := self.ctx.world / "brief.json", json.dumps(brief))
        payload = self._delegation("start", op, binding_id=operation(op), brief_file=file, execute=True)
        if payload["ok"] and adopts and status(payload) == "active":
            decision = {"request_id": payload["request_id"], "decision": "adopt", "reason": "It is mine."}
            adopted = self.command("manager-inbox", "acknowledge", agent_id=member(op), **decision)
            return payload if adopted["ok"] else adopted
        return payload

    def _bind(self, op: int, task: int, host: str) -> None:
        config, file = json.loads(self.config.read_bytes()), output(self.ctx.store, task)
        # A start that died before it recorded the operation may have left a binding to another host.
        if operation(op) in executions(self.ctx.store):
            return
        others = [binding for binding in config["bindings"] if binding["id"] != operation(op)]
        if host == "hangs":
            log, pid = (str(self.ctx.world / name) for name in (turn_script.LOG, HOST_PID))
            command = ["sh", "-c", _HANGS, "host", log, operation(op), pid]
        else:
            command = turn_script.host(self.ctx.world, operation(op), file, "progress", host)
        binding = {
            "id": operation(op),
            "agent_id": member(op),
            "todo_id": self.ctx.memo[f"task-{task}"],
            "requesters": ["a"],
            "workspace": str(file.parent),
            "host_args": ["--host", "generic-cli", "--host-command-json", json.dumps(command)],
            "timeout_seconds": 300,
            "output_refs": [file.name],
        }
        _put(self.config, json.dumps(config | {"bindings": [*others, binding]}))

    def _supply(self, task: int, source: int) -> dict[str, Any]:
        """Copy a source's output, as it was accepted, into a task's workspace."""
        text, file = self.ctx.memo.get(operation(source), RIGHT), output(self.ctx.store, task)
        _put(copy := file.with_name(f"from-{source}.txt"), text)
        link = {"operation_id": operation(source), "ref": file.name, "relation": "uses"}
        digest = hashlib.sha256(text.encode()).hexdigest()
        return {"ref": copy.name, "description": "An earlier sum", "sha256": digest, "delegation": link}

    def _launch(self, verb: str, op: int) -> Reply:
        with held_back() as workers:
            payload = self._delegation(verb, op, execute=True)
        return self._await(op, payload, workers)

    def _await(self, op: int, payload: dict[str, Any], workers: list[Callable[[], Child]]) -> Reply:
        for launch in workers:
            launch().wait()
        return self.read(op) if payload["ok"] else _reply(payload)

    def _delegation(self, verb: str, op: int | None = None, **options: Any) -> dict[str, Any]:
        names = {"agent_id": "a", "execution_config": self.config, "operation_id": op and operation(op)}
        return self.command("delegation", verb, **names, **options)

    def _check(self, task: int) -> list[str]:
        return ["sh", "-c", _CHECK, "check", str(output(self.ctx.store, task)), str(self.ctx.world / SLOW)]

    def _update_task(self, **change: Any) -> Reply:
        return done(
            self.command("todo", "update", todo_id=self.ctx.memo["task-1"], agent_id=member(1), **change)
        )

    def _advice(self, reply: Reply | None = None) -> Reply:
        return (reply or {"ok": True}) | {"advice": delegation_review.standing(self.ctx)}


def _reply(payload: dict[str, Any]) -> Reply:
    if not payload["ok"]:
        return session.failure(payload)
    return {
        "ok": True,
        "status": status(payload),
        "use": _use(payload),
        "adoptions": [adoption["state"] for adoption in payload.get("adoptions", ())],
        # An operation's error has no code. Its first words tell one cause from another.
        "error": " ".join(payload.get("error", "").split()[:6]) or None,
        "detail": payload.get("error"),
    }


def _listed(page: dict[str, Any]) -> Any:
    if "items" not in page:
        return page
    items = sorted(page["items"], key=lambda item: number_of(item["operation_id"]))
    return [
        {"status": status(each), "resume": each["recovery_required"], "use": _use(each)} for each in items
    ]


def _use(payload: dict[str, Any]) -> Any:
    return (payload.get("current_use") or {}).get("state")


def _lives(pid: str) -> bool:
    """A zombie has no command line."""
    try:
        return bool(Path("/proc", pid, "cmdline").read_bytes())
    except OSError:
        return False


def _put(file: Path, text: str) -> Reply:
    """Write a fixture's file whole, so that no kill leaves half of it."""
    draft = file.with_suffix(".tmp")
    draft.write_text(text)
    draft.replace(file)
    return {"ok": True}
