"""Follows one connection's PostgreSQL protocol, with no IO, and finds the messages that can commit.

Those are Query, Execute, Sync and CopyDone, whatever their text: autocommit commits at Sync, and a
pipelined COMMIT at its Execute. The text only gives a point its name.
"""

from __future__ import annotations

import re

KINDS = {b"Q": "query", b"E": "execute", b"S": "end", b"c": "copy"}
FLUSH = b"H\0\0\0\4"
READY, ERROR, COPY_IN = b"Z", b"E", b"G"
STATEMENT_ENDS = (b"C", b"I", b"s", ERROR)
ENCRYPTION_REQUESTS = (b"\x04\xd2\x16\x2f", b"\x04\xd2\x16\x30")

_WORD = re.compile(r"(?:\s|\(|--.*|/\*.*?\*/)*(\w+)")
_TABLE = re.compile(r'\b(?:from|into|update|table|call)\s+(?:only\s+)?([\w."]+)|\b([\w."]+)\(', re.IGNORECASE)


def summary(sql: bytes) -> str:
    """A statement's first word and first table or function, such as "UPDATE jobs"."""
    text = sql[:4000].decode(errors="replace")
    word, names = _WORD.match(text), _TABLE.findall(text)
    name = next((table for table, _ in names if table), names[0][1] if names else "")
    return f"{word[1].upper() if word else ''} {name.replace(chr(34), '')}".strip()


class Wire:
    """Client bytes go in by `sent` and out by `release`, which stops short of each point."""

    def __init__(self) -> None:
        self._client, self._server = bytearray(), bytearray()
        self._started = self._failed = self._copying = False
        self._statements: dict[bytes, str] = {}
        self._portals: dict[bytes, str] = {}
        self._last = self._subject = ""
        self._awaited: tuple[bytes, ...] = ()
        self._ends: tuple[bytes, ...] = ()
        self._refusal_due = False

    @property
    def busy(self) -> bool:
        """The server has not finished with the last point."""
        return bool(self._awaited)

    @property
    def holds(self) -> bool:
        """Some of the client's bytes have not been released."""
        return bool(self._client)

    def sent(self, data: bytes) -> None:
        self._client += data

    def received(self, data: bytes) -> None:
        if self._refusal_due:
            data, self._refusal_due = data[1:], False
        self._server += data
        while message := _first(self._server, 1):
            del self._server[: len(message)]
            tag = message[:1]
            self._failed = tag == ERROR or (self._failed and tag != READY)
            self._copying = tag == COPY_IN or (self._copying and tag not in (ERROR, READY))
            if tag in self._awaited or tag == COPY_IN:
                self._awaited = ()

    def release(self) -> tuple[bytes, tuple[str, str] | None]:
        """The bytes that are safe to pass on, and the kind and name of the point that comes next."""
        out = bytearray()
        while not self._started and (message := _first(self._client, 0)):
            self._refusal_due = message[4:8] in ENCRYPTION_REQUESTS
            self._started = not self._refusal_due
            out += self._take(message)
        while self._started and not self.busy and (message := _first(self._client, 1)):
            tag, fields = message[:1], message[5:].split(b"\0", 2)
            if tag in KINDS and not (self._copying and tag == b"S"):
                return bytes(out), (KINDS[tag], self._name(tag, fields[0]))
            if tag == b"P" and len(fields) > 1:
                self._statements[fields[0]] = summary(fields[1])
            elif tag == b"B" and len(fields) > 1:
                self._portals[fields[0]] = self._statements.get(fields[1], "")
            out += self._take(message)
        return bytes(out), None

    def pass_point(self) -> bytes:
        """The bytes of the point that `release` stopped at."""
        message = self._take(_first(self._client, 1))
        tag = message[:1]
        if tag != b"c":
            self._ends = STATEMENT_ENDS if tag == b"E" else (READY,)
        self._copying = False
        # After an error the server skips everything up to Sync, and says nothing.
        if self._ends == STATEMENT_ENDS and self._failed:
            return message
        self._awaited = self._ends
        # A Flush makes the server say when it is done, so that the next point's image is exact.
        return message + FLUSH if self._ends == STATEMENT_ENDS else message

    def _name(self, tag: bytes, field: bytes) -> str:
        if tag in (b"Q", b"E"):
            name = summary(field) if tag == b"Q" else self._portals.get(field, "")
            if " " in name:
                self._subject = name
            elif name != "BEGIN":
                # A bare COMMIT is named after its work, so that other threads' commits don't renumber it.
                name = f"{name} of {self._subject}"
            self._last = name
        return self._last

    def _take(self, message: bytes) -> bytes:
        del self._client[: len(message)]
        return message


def _first(buffer: bytearray, tag_size: int) -> bytes:
    """The first message of a buffer, if all of it is there."""
    size = tag_size + max(4, int.from_bytes(buffer[tag_size : tag_size + 4]))
    return bytes(buffer[:size]) if len(buffer) >= size else b""
