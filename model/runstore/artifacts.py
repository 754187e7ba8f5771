"""Artifacts: versioned results with a digest, whose bytes are cleaned up and whose metadata stays.

    put(id, version, kind, content, sources)  ->  METADATA or an error: "conflict", "unknown_source"
    validate(ref)                             ->  METADATA or {"error": "not_found"}
    fetch(ref)                                ->  {"content": text} or "expired", "not_found", "damaged"
    retain()                                  ->  {}; applies the retention policy
    damage(content)                           the stored bytes rot

A ref is "id@version". Artifacts with equal content may share their bytes.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from aftercrash import Action, Eventually, Model, Outcome, Rule

SOURCE = "the run-store contract: Artifact"
RETENTION = "the run-store contract: Retention"
DESCRIBED = Rule("an artifact is stored whole, with its metadata and its event", SOURCE)
STABLE = Rule("an id and a version name the same content for good", SOURCE)
PROVENANCE = Rule("an artifact's sources exist", SOURCE)
VALIDATION = Rule("a validation status belongs to one version", SOURCE)
INTACT = Rule("a fetch returns the bytes that were stored", SOURCE)
DIGEST = Rule("bytes that don't match the digest are not served", SOURCE)
EXPIRED = Rule("an artifact that was cleaned up answers expired", SOURCE)
NEVER_STORED = Rule("an artifact that was never stored is not found", SOURCE)
BY_KIND = Rule("retention cleans what is due for its kind, and leaves a marker", RETENTION)
NOT_DUE = Rule("retention keeps what is not due", RETENTION)
SHARED = Rule("retention keeps bytes that a live artifact refers to", RETENTION)
OUTSIDE = Rule("the outside world leaves the metadata alone", SOURCE)

MEDIA_TYPES = {"patch": "text/x-diff", "report": "text/markdown"}


class Artifact(NamedTuple):
    id: str
    version: int
    kind: str
    content: str
    sources: tuple[str, ...]
    seconds_left: int = 0
    validation: str = "unchecked"
    expired: bool = False

    @property
    def ref(self) -> str:
        return f"{self.id}@{self.version}"

    def metadata(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "version": self.version,
            "kind": self.kind,
            "media_type": MEDIA_TYPES[self.kind],
            "size": len(self.content),
            "digest": _digest(self.content),
            "sources": list(self.sources),
            "validation": self.validation,
            "expired": self.expired,
        }


class Shelf(NamedTuple):
    artifacts: tuple[Artifact, ...] = ()
    stored: frozenset[str] = frozenset()
    """The contents whose bytes are there. A crash can leave some that nothing refers to."""
    damaged: frozenset[str] = frozenset()

    def find(self, ref: str) -> Artifact | None:
        return next((artifact for artifact in self.artifacts if artifact.ref == ref), None)

    def needed(self) -> frozenset[str]:
        return frozenset(artifact.content for artifact in self.artifacts if not artifact.expired)

    def due(self) -> list[Artifact]:
        return [artifact for artifact in self.artifacts if not artifact.expired and not artifact.seconds_left]

    def changing(self, which: list[Artifact], **parts: Any) -> Shelf:
        return self._replace(
            artifacts=tuple(a._replace(**parts) if a in which else a for a in self.artifacts)
        )


@dataclass(frozen=True)
class Artifacts(Model[Shelf]):
    patch_lifetime: int
    report_lifetime: int
    """An artifact is due this many seconds after it was stored."""

    bounds = "2 versions of a patch and 1 report, 2 contents"
    leaves_out = ("content that is streamed", "who may fetch", "what a validator checks")
    rules = (
        *(DESCRIBED, STABLE, PROVENANCE, VALIDATION, INTACT, DIGEST),
        *(EXPIRED, NEVER_STORED, BY_KIND, NOT_DUE, SHARED),
    )
    always = {"no event points at an unexplained absence": lambda s: s.needed() <= s.stored}
    sometimes = {
        "one kind is cleaned up while another stays": lambda t: (
            t.rule is BY_KIND
            and t.reply is not None
            and {a.expired for a in t.after.artifacts} == {True, False}
        ),
        "an expired artifact is put again": lambda t: (
            t.rule is STABLE and t.reply.get("expired", False) and t.action.verb == "put"
        ),
        "a new version follows a validated one": lambda t: (
            t.rule is DESCRIBED
            and t.reply is not None
            and any(a.id == t.action["id"] and a.validation == "passed" for a in t.before.artifacts)
        ),
    }
    eventually = {
        "what is due is cleaned up, and no stray bytes remain": Eventually(
            lambda s: not s.due() and s.stored == s.needed(), assuming="retention runs"
        )
    }

    def initial(self) -> Shelf:
        return Shelf()

    def actions(self, state: Shelf) -> Iterator[Action]:
        patch = Action("put", id="patch", version=1, kind="patch", content="x", sources=())
        yield patch
        yield patch.but("put", "b", content="yy")
        yield patch.but(version=2, content="yy")
        yield patch.but("put", "b", id="report", kind="report", sources=("patch@1",))
        yield Action("validate", ref="patch@1")
        yield from (Action("fetch", "b", ref=ref) for ref in ("patch@1", "patch@2", "report@1"))
        yield Action("retain")
        yield Action("damage", "b", content="x")

    def step(self, state: Shelf, request: Action) -> Iterator[Outcome[Shelf]]:
        artifact = state.find(request.get("ref", ""))
        match request.verb:
            case "put":
                yield self._put(state, request)
            case "retain":
                yield from _retain(state, request)
            case "damage":
                damaged = state.damaged | (state.stored & {request["content"]})
                yield Outcome(state._replace(damaged=damaged), {}, OUTSIDE)
            case _ if artifact is None:
                yield Outcome(state, {"error": "not_found"}, NEVER_STORED)
            case "validate":
                yield Outcome(
                    state.changing([artifact], validation="passed"), {"validation": "passed"}, VALIDATION
                )
            case "fetch" if artifact.expired:
                yield Outcome(state, {"error": "expired"}, EXPIRED)
            case "fetch" if artifact.content in state.damaged:
                yield Outcome(state, {"error": "damaged"}, DIGEST)
            case "fetch":
                yield Outcome(state, {"content": artifact.content}, INTACT)

    def _put(self, state: Shelf, request: Action) -> Outcome[Shelf]:
        """Two atomic steps: the bytes, then the metadata with its event."""
        new = Artifact(*(request[name] for name in ("id", "version", "kind", "content", "sources")))
        if old := state.find(new.ref):
            same = (old.kind, old.content, old.sources) == (new.kind, new.content, new.sources)
            return Outcome(state, old.metadata() if same else {"error": "conflict"}, STABLE)
        if not all(map(state.find, new.sources)):
            return Outcome(state, {"error": "unknown_source"}, PROVENANCE)
        stored = state.stored | {new.content}
        if "written" not in request.args:
            after = state._replace(stored=stored, damaged=state.damaged - {new.content})
            return Outcome(after, rule=DESCRIBED, then=request.but(written=True))
        new = new._replace(seconds_left=self.patch_lifetime if new.kind == "patch" else self.report_lifetime)
        return Outcome(
            state._replace(artifacts=(*state.artifacts, new), stored=stored), new.metadata(), DESCRIBED
        )

    def view(self, state: Shelf) -> Any:
        return {
            "artifacts": {artifact.ref: artifact.metadata() for artifact in state.artifacts},
            "announced": [artifact.ref for artifact in state.artifacts],
            "bytes": {
                _digest(c): "damaged" if c in state.damaged else "intact" for c in sorted(state.stored)
            },
        }

    def deadlines(self, state: Shelf) -> Mapping[str, int]:
        return {artifact.ref: artifact.seconds_left for artifact in state.artifacts if artifact.seconds_left}

    def elapse(self, state: Shelf, seconds: int) -> Shelf:
        older = (a._replace(seconds_left=max(0, a.seconds_left - seconds)) for a in state.artifacts)
        return state._replace(artifacts=tuple(older))

    def recover(self, state: Shelf) -> Action | None:
        return Action("retain") if state.due() or state.stored != state.needed() else None


def _retain(state: Shelf, request: Action) -> Iterator[Outcome[Shelf]]:
    """The markers come first. Then the bytes that nothing needs go, one content at a time."""
    if "marked" not in request.args and (due := state.due()):
        after = state.changing(due, expired=True)
        rule = SHARED if any(artifact.content in after.needed() for artifact in due) else BY_KIND
        yield Outcome(after, rule=rule, then=request.but(marked=rule is BY_KIND))
        return
    rule = {None: NOT_DUE, True: BY_KIND, False: SHARED}[request.get("marked")]
    if state.stored == state.needed():
        yield Outcome(state, {}, rule)
    for content in sorted(state.stored - state.needed()):
        after = state._replace(stored=state.stored - {content}, damaged=state.damaged - {content})
        yield Outcome(after, rule=rule, then=request)


def _digest(content: str) -> str:
    return hashlib.sha256(content.encode()).hexdigest()[:12]
