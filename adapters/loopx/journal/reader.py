"""Reads a goal's authority store as a journal."""

from __future__ import annotations

from typing import Any

from aftercrash import Store
from aftercrash.adapters.loopx.common.authority import read_authority
from aftercrash.adapters.loopx.journal.driver import first_cursor


def read(store: Store) -> Any:
    authority, first = read_authority(store), first_cursor(store.backend)
    commits = [commit for commit in authority.commits if commit.cursor > first]
    return {
        "revision": authority.cursor - first,
        "status": authority.head["status"] if authority.agrees else "not what the log leads to",
        "receipts": {each["for"]: commit.cursor - first for commit in commits for each in commit.receipts},
        "events": [
            each | {"sequence": commit.cursor - first} for commit in commits for each in commit.events
        ],
    }
