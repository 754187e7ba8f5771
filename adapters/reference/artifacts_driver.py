"""Drives a run's artifacts."""

from __future__ import annotations

from aftercrash_reference import disk
from aftercrash_reference.artifacts import Artifacts
from aftercrash_reference.records import digest

from .driving import Reply, RunDriver, verb
from .shapes import shown_artifact


class Driver(RunDriver):
    @verb
    def put(self, id: str, version: int, kind: str, content: str, sources: list[str]) -> Reply:
        media_type = self.ctx.options["media_types"][kind]
        artifact = Artifacts(self.run).put(id, version, kind, media_type, content.encode(), sources)
        return shown_artifact(artifact.model_dump())

    @verb
    def validate(self, ref: str) -> Reply:
        return shown_artifact(Artifacts(self.run).validate(ref, "passed").model_dump())

    @verb
    def fetch(self, ref: str) -> Reply:
        return {"content": Artifacts(self.run).fetch(ref).decode()}

    def retain(self) -> Reply:
        Artifacts(self.run).retain()
        return {}

    def damage(self, content: str) -> Reply:
        """Under the lock and in one durable step, so that the model knows which bytes are bad."""
        with self.run.storage.locked():
            if (blob := self.run.blobs.folder / digest(content.encode())).exists():
                disk.replace(blob, b"?" * len(content))
        return {}
