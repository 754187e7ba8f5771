"""Stands between a target and PostgreSQL, and stops the target at each message that can commit."""

from __future__ import annotations

import os
import select
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from glob import glob

from aftercrash.errors import Unavailable
from aftercrash.sandbox.loop import Loop
from aftercrash.sandbox.postgres.wire import Wire
from aftercrash.sandbox.stop import Stop

CHUNK = 1 << 16
CONNECT_PATIENCE = 10


class WireStop(Stop):
    def __init__(self, link: Link, kind: str, name: str) -> None:
        super().__init__(kind, name)
        self._link = link

    def go(self) -> None:
        self.taken = True
        self._link.resume()

    def is_made_by(self, pids: Collection[int]) -> bool:
        for descriptor in (each for pid in pids for each in glob(f"/proc/{pid}/fd/*")):
            with suppress(OSError):
                if os.readlink(descriptor) == self._link.far_end:
                    return True
        return False

    def cut(self) -> None:
        """Let the server act on the message, and break the connection in place of the reply."""
        self._link.cutting = True
        self.go()

    def drop(self) -> None:
        """Break the connection in place of the message."""
        self._link.hang_up()
        self.go()


class Link:
    """One connection. Without a `wire` it only copies bytes."""

    def __init__(self, proxy: Proxy, client: socket.socket, server: socket.socket) -> None:
        self.proxy, self.client, self.server = proxy, client, server
        self.wire = Wire() if proxy.watched else None
        self.stopped = self.cutting = self.hung_up = self.asked = False
        self._unsent = {client: b"", server: b""}
        for end in (client, server):
            end.setblocking(False)
            self._send(end, b"")

    @cached_property
    def far_end(self) -> str:
        """The target's socket, as /proc names it among a process's descriptors."""
        with suppress(OSError):
            ports = f":{self.client.getpeername()[1]:04X}", f":{self.proxy.port:04X}"
            # A program that prefers IPv6 reaches 127.0.0.1 through a socket of that family.
            for table in ("/proc/net/tcp", "/proc/net/tcp6"):
                with open(table) as lines:
                    for row in map(str.split, lines):
                        if (row[1][-5:], row[2][-5:]) == ports:
                            return f"socket:[{row[9]}]"
        return ""

    def next_stop(self) -> WireStop | None:
        if not self.wire or self.stopped or self.hung_up:
            return None
        data, point = self.wire.release()
        if data:
            self._send(self.server, data)
        self.stopped = point is not None
        return WireStop(self, *point) if point else None

    def resume(self) -> None:
        self.stopped = False
        if self.wire and not self.hung_up:
            self._send(self.server, self.wire.pass_point())

    def hang_up(self) -> None:
        """Drop the client. The server's side stays open to its end, or a readback could miss a commit."""
        if not self.hung_up:
            self.hung_up = True
            self.proxy.loop.remove(self.client.fileno())
            self.client.close()
            with suppress(OSError):
                self.server.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.hang_up()
        self.proxy.loop.remove(self.server.fileno())
        self.server.close()
        self.proxy.links.remove(self)

    def _serve(self, end: socket.socket, events: int) -> None:
        if events & select.POLLOUT:
            self._send(end, b"")
        try:
            data = end.recv(CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if end is self.client:
            if not data:
                self.hang_up()
            elif self.wire:
                self.wire.sent(data)
            else:
                self._send(self.server, data)
            return
        self.asked = False
        if self.wire:
            self.wire.received(data)
        if not data:
            self.close()
        elif self.cutting and self.wire and not self.wire.busy:
            self.hang_up()
        elif not self.cutting and not self.hung_up:
            self._send(self.client, data)

    def _send(self, end: socket.socket, data: bytes) -> None:
        self.asked |= end is self.server and bool(data)
        if data := self._unsent[end] + data:
            try:
                data = data[end.send(data) :]
            except BlockingIOError:
                pass
            except OSError:
                data = b""
        self._unsent[end] = data
        self.proxy.loop.add(end.fileno(), lambda events: self._serve(end, events), writing=bool(data))


class Proxy:
    def __init__(self, loop: Loop, address: str | tuple[str, int]) -> None:
        self.loop, self.address = loop, address
        self.links: list[Link] = []
        self.watched = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]
        loop.add(self._listener.fileno(), self._accept)

    def next_stop(self) -> WireStop | None:
        return next(filter(None, map(Link.next_stop, self.links)), None)

    def owed(self) -> int:
        """How many connections wait for the server, or for the proxy to pass a message on."""
        live = [link for link in self.links if not (link.stopped or link.hung_up)]
        return sum(bool(link.asked or (link.wire and (link.wire.busy or link.wire.holds))) for link in live)

    def draining(self) -> bool:
        return any(link.hung_up for link in self.links)

    def drain(self, seconds: float) -> bool:
        """With the target dead, wait until the server has closed its connections. Returns whether it did."""
        deadline = time.monotonic() + seconds
        while self.draining() and (left := deadline - time.monotonic()) > 0:
            for stop in self.loop.turn(left):
                stop.go()
        return not self.draining()

    def close(self) -> None:
        for link in list(self.links):
            link.close()
        self._listener.close()

    def _accept(self, events: int) -> None:
        try:
            client, _ = self._listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        try:
            if isinstance(self.address, str):
                server = socket.socket(socket.AF_UNIX)
                server.settimeout(CONNECT_PATIENCE)
                server.connect(self.address)
            else:
                server = socket.create_connection(self.address, timeout=CONNECT_PATIENCE)
                server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError as error:
            client.close()
            raise Unavailable(f"PostgreSQL stopped answering: {error.strerror or error}") from None
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.links.append(Link(self, client, server))
