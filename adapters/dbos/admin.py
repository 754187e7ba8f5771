"""Reaches the admin server that DBOS has before 3.0, which is its public way to recover another executor."""

from __future__ import annotations

import json
from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, RemoteDisconnected
from http.server import HTTPServer
from socketserver import TCPServer
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aftercrash import Context

HOST = "127.0.0.1"


class Admin:
    port = 0

    def install(self) -> None:
        """DBOS would listen on a fixed port of every interface. Give it a free one, on the loopback alone."""

        def bind(server: HTTPServer) -> None:
            server.server_address = (HOST, 0)
            TCPServer.server_bind(server)
            self.port = server.socket.getsockname()[1]

        for name, method in (("server_bind", bind), ("handle_error", lambda *_: None)):
            setattr(HTTPServer, name, method)

    def post(self, ctx: Context, path: str, body: object) -> bool:
        with closing(HTTPConnection(HOST, self.port)) as connection:
            with ctx.fixture("the admin server's client"):
                connection.request("POST", path, json.dumps(body))
            try:
                return connection.getresponse().status == HTTPStatus.OK
            except RemoteDisconnected:
                return False
