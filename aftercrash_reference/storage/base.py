"""What the rules need from a backend: a lock, documents by key, and records in sequence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

Json = dict[str, Any]


class Storage(ABC):
    """The data of one run or one ledger. Reads and writes happen inside `locked`."""

    @abstractmethod
    def create(self) -> None:
        """Make the empty store, unless it is there."""

    @abstractmethod
    def locked(self) -> AbstractContextManager[None]:
        """Exclude other processes. Whatever is read inside is durable."""

    @abstractmethod
    def get(self, key: str) -> Json | None: ...

    @abstractmethod
    def under(self, prefix: str) -> dict[str, Json]:
        """The documents whose keys start with a prefix."""

    @abstractmethod
    def after(self, sequence: int) -> list[Json]:
        """The later records in order, at a cost that follows their number."""

    @abstractmethod
    def write(
        self, documents: Mapping[str, Json | None], records: Sequence[Json] = (), drop_through: int = 0
    ) -> None:
        """One durable commit: set documents (None deletes), add records, and drop the oldest ones."""

    @abstractmethod
    def close(self) -> None: ...
