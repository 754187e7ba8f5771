"""The requests that are tried on each Todo, and how their labels become keys and versions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from aftercrash import Action
from aftercrash.model.loopx.ownership.state import AGENTS, LEASE_VERBS, Proof, State, Todo, other_than

STRANGER = "c"
NAMED_BY_CALLER = ("claim", "update", "wait", "defer", "block", "reopen")
TTL = {"acquire": 600, "renew": 900, "transfer": 300}

FILE, PATTERN = ("src/a.py",), ("src/**",)
RIVAL_SCOPES = (("src/b.py",), ("docs/a.md", "src/"), ("src/./a.py",))

CHANGES: dict[str, dict[str, Any]] = {
    "acquire": {"ttl": 60, "scopes": ("docs/b.md",), "version": 99},
    "claim": {"key": "other", "version": 99},
    "renew": {"ttl": 60},
    "transfer": {"ttl": 60, "to": STRANGER, "new_key": "other", "with_claim": None},
    "update": {"note": "other words", "key": "other", "version": 99},
    "complete": {"evidence": "other words", "key": "other", "version": 99},
    "supersede": {"reason": "other words"},
}
"""What a conflicting retry may change. None flips the value."""


def offered(state: State) -> list[Action]:
    actions: list[Action] = []
    for todo in state.todos:
        rivals = [other for other in state.todos if other is not todo and not todo.direct]
        scopes: tuple[tuple[str, ...], ...] = (FILE, PATTERN) if rivals else (FILE,)
        if any(other.lease and other.lease.scopes for other in rivals):
            scopes += RIVAL_SCOPES
        actions += _offered(todo, todo.live(state.now) is not None, scopes)
    return actions


@lru_cache(maxsize=1024)
def _offered(todo: Todo, live: bool, scopes: tuple[tuple[str, ...], ...]) -> list[Action]:
    actions: list[Action] = []
    for agent in AGENTS:
        owner = todo.lease and todo.lease.owner
        standing = "none" if not owner else "owner" if owner == agent else "other"
        was_owner = standing == "other" and todo.last_held(agent) is not None
        kind = "direct" if todo.direct else "user" if todo.reminds else todo.status
        actions += _new_requests(todo.name, agent, kind, standing, was_owner, live, scopes)
        # These would commit again and again, and lead nowhere new.
        if kind not in ("direct", "user") and not todo.note:
            actions.append(_action("update", agent, todo=todo.name, proof="none"))
        if kind == "open" and not todo.log:
            actions.append(_action("release", agent, todo=todo.name, proof="version 0"))
    if not todo.log and not todo.direct:
        actions += [_action(verb, STRANGER, todo=todo.name) for verb in ("acquire", "claim", "block")]
    seen: list[tuple[str, str]] = []
    for receipt in reversed(todo.log):
        seen.append((receipt.verb, receipt.actor))
        actions += _retries(todo.name, *seen[-1], seen.count(seen[-1]), len(seen) == 1, todo.direct)
    return actions


_action = cache(Action)


@cache
def _new_requests(name: str, agent: str, kind: str, *facts: Any) -> list[Action]:
    tried = _tried(kind, *facts, other=other_than(agent), agent=agent)
    if kind == "direct":
        return [Action(v, agent, todo=name, **args, direct=True) for v, args in tried if v in LEASE_VERBS]
    return [Action(verb, agent, todo=name, **args) for verb, args in tried]


def _tried(
    kind: str, standing: str, was_owner: bool, live: bool, scopes: Any, *, agent: str, other: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    """`standing` says whose the Todo's latest lease is: no one's, this agent's, or the other's."""
    yield "claim", {}
    yield from (("acquire", {"scopes": paths}) for paths in scopes)
    if kind == "user":
        yield "complete", {"proof": "none"}
        if standing == "owner":
            yield "complete", {"proof": "held"}
        return
    if kind == "direct":
        if standing == "owner":
            yield from (("renew", {"proof": "held"}), ("release", {"proof": "held"}))
            yield "transfer", {"proof": "held", "to": other, "with_claim": False}
        return
    yield "inspect", {}
    yield "claim", {"key": "none"}
    yield "block" if kind == "open" else "reopen", {}
    yield from ((verb, {"proof": "none"}) for verb in ("complete", "supersede"))
    if standing == "none":
        yield from ((verb, {"proof": "made up"}) for verb in ("renew", "update", "complete"))
    elif not live:
        yield from ((verb, {"key": "used"}) for verb in ("acquire", "claim"))
        yield from ((verb, {"version": "behind"}) for verb in ("acquire", "claim"))
        yield "acquire", {"version": "none"}
    elif standing == "owner":
        yield "claim", {"key": "used"}
    proofs = {"none": [], "owner": ["held", "behind", "ahead", "wrong key"], "other": ["borrowed"]}[standing]
    if was_owner:
        proofs.append("held")
    for proof in proofs:
        yield from (
            (verb, {"proof": proof}) for verb in ("renew", "release", "update", "complete", "supersede")
        )
        yield "transfer", {"proof": proof, "to": other, "with_claim": False}
        if proof == "held":
            yield "transfer", {"proof": proof, "to": other, "with_claim": True}
            yield "defer", {"proof": proof}
    if standing == "owner" and live:
        yield from (
            ("transfer", {"proof": "held", "to": to, "with_claim": False}) for to in (agent, STRANGER)
        )
        yield "transfer", {"proof": "held", "to": agent, "with_claim": False, "new_key": "used"}


@cache
def _retries(name: str, verb: str, agent: str, nth: int, latest: bool, direct: bool) -> list[Action]:
    """`again=2` repeats the agent's second last request with this verb."""
    exact = Action(verb, agent, todo=name, again=nth, **{"direct": True} if direct else {})
    return [exact, *(exact.but(changed=field) for field in CHANGES.get(verb, ()) if latest and not direct)]


def bind(state: State, action: Action) -> Action | None:
    todo = state.todo(action.args["todo"])
    if todo is None or action.verb == "add":
        return action if todo is None and action.verb == "add" and _can_add(state, action) else None
    if "again" in action.args:
        return _again(todo, action)
    lease = todo.lease
    held = todo.last_held(action.actor) if "proof" in action.args else None
    return _request(action, lease and (lease.key, lease.version), held, len(todo.log) + 1, todo.direct)


def _can_add(state: State, action: Action) -> bool:
    after = action.get("after")
    return not str(after).startswith("todo") or state.todo(after) is not None


@lru_cache(maxsize=1 << 16)
def _request(
    action: Action, latest: Proof | None, held: Proof | None, op: int, direct: bool
) -> Action | None:
    verb, args = action.verb, dict(action.args)
    key, version = latest or ("k0", 0)
    new_key = f"k{version + 1}"
    if verb in ("acquire", "claim"):
        labels = args.pop("key", "new"), args.pop("version", "current")
        if labels[0] != "none":
            args["key"] = new_key if labels[0] == "new" else key
            args["version"] = {"current": version, "behind": max(version - 1, 0), "none": None}[labels[1]]
    elif (label := args.pop("proof", "none")) != "none":
        proof = _proof(label, latest, held)
        if proof is None:
            return None
        args["key"], args["version"] = proof
    if verb == "acquire":
        args.setdefault("scopes", FILE)
    if verb == "transfer":
        args["new_key"] = key if "new_key" in args else new_key
    if verb in TTL:
        args["ttl"] = TTL[verb]
    if verb in NAMED_BY_CALLER:
        args["op"] = op
    words = {
        "update": {"note": f"note {op}"},
        "complete": {"evidence": "it works"},
        "supersede": {"reason": "moot"},
    }
    args.pop("direct", None)
    if direct and verb in LEASE_VERBS:
        args["direct"] = True
    return Action(verb, action.actor, **args, **words.get(verb, {}))


def _proof(label: str, latest: Proof | None, held: Proof | None) -> Proof | None:
    """Every label but the first three alters the proof that the agent last held."""
    if label in ("borrowed", "made up", "version 0"):
        return {"borrowed": latest, "made up": ("k0", 1), "version 0": ("k0", 0)}[label]
    if held is None:
        return None
    key, version = held
    behind = (key, version - 1) if version > 1 else None
    return {"held": held, "behind": behind, "ahead": (key, version + 1), "wrong key": ("other", version)}[
        label
    ]


def _again(todo: Todo, action: Action) -> Action | None:
    earlier = [r for r in todo.log if r.verb == action.verb and r.actor == action.actor]
    if len(earlier) < action["again"]:
        return None
    return _changed(action, earlier[-action["again"]].args)


@lru_cache(maxsize=1 << 14)
def _changed(action: Action, first: tuple[tuple[str, Any], ...]) -> Action | None:
    args = dict(first)
    if field := action.get("changed"):
        if field not in args:
            return None
        value = CHANGES[action.verb][field]
        args[field] = not args[field] if value is None else value
    return Action(action.verb, action.actor, **args)
