"""A run's artifacts. Retention removes their bytes, and never their metadata."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from .records import Frozen, Refused, digest
from .run import Run

LIFETIMES = {"patch": 600, "report": 7200}
"""Seconds for which each kind is kept."""


class Artifact(Frozen):
    id: str
    version: int
    kind: str
    media_type: str
    size: int
    digest: str
    sources: list[str]
    due_at: int
    validation: Literal["unchecked", "passed", "failed"] = "unchecked"
    expired: bool = False

    @property
    def ref(self) -> str:
        return f"{self.id}@{self.version}"


class Artifacts:
    def __init__(self, run: Run) -> None:
        self._run, self._storage = run, run.storage

    def put(
        self, id: str, version: int, kind: str, media_type: str, data: bytes, sources: Sequence[str] = ()
    ) -> Artifact:
        with self._storage.locked():
            new = Artifact(
                id=id,
                version=version,
                kind=kind,
                media_type=media_type,
                size=len(data),
                digest=digest(data),
                sources=list(sources),
                due_at=self._run.clock() + LIFETIMES[kind],
            )
            stored = self._all()
            if old := stored.get(new.ref):
                changeable = {"due_at", "validation", "expired"}
                if old.model_dump(exclude=changeable) != new.model_dump(exclude=changeable):
                    raise Refused("conflict", f"{new.ref} is another artifact: use a new version")
                return old
            if missing := set(sources) - set(stored):
                raise Refused("unknown_source", f"no such source: {', '.join(sorted(missing))}")
            # The bytes are durable before anything points at them.
            self._run.blobs.put(data)
            self._save("artifact.created", new)
            return new

    def validate(self, ref: str, status: Literal["passed", "failed"]) -> Artifact:
        with self._storage.locked():
            artifact = self._find(ref).model_copy(update={"validation": status})
            self._save("artifact.validated", artifact)
            return artifact

    def fetch(self, ref: str) -> bytes:
        with self._storage.locked():
            artifact = self._find(ref)
            if artifact.expired:
                raise Refused("expired", f"{ref} was cleaned up")
            return self._run.blobs.get(artifact.digest)

    def retain(self) -> None:
        """Mark what is due, then sweep. A crash between the two leaves only bytes for the next sweep."""
        with self._storage.locked():
            now = self._run.clock()
            if due := [a for a in self._all().values() if not a.expired and a.due_at <= now]:
                self._save("artifact.expired", *(a.model_copy(update={"expired": True}) for a in due))
            live = {artifact.digest for artifact in self._all().values() if not artifact.expired}
            self._run.blobs.keep_only(live | {record["payload_ref"] for record in self._storage.after(0)})

    def _all(self) -> dict[str, Artifact]:
        artifacts = (Artifact(**document) for document in self._storage.under("artifact/").values())
        return {artifact.ref: artifact for artifact in artifacts}

    def _find(self, ref: str) -> Artifact:
        if document := self._storage.get(f"artifact/{ref}"):
            return Artifact(**document)
        raise Refused("not_found", f"{ref} was never stored")

    def _save(self, event: str, *artifacts: Artifact) -> None:
        refs = [artifact.ref for artifact in artifacts]
        self._run.record(event, {"refs": refs}, {f"artifact/{a.ref}": a.model_dump() for a in artifacts})
