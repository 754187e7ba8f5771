"""Clients for LoopX's MCP servers and its App. Each starts its own server, and ends it.

What a server answers is the target's. A server that does not start, or gives no answer, is an error of the run.
"""

from __future__ import annotations

import http.client
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import TYPE_CHECKING, Any
from unittest import mock

from .children import Child

if TYPE_CHECKING:
    from aftercrash import Context

LOOPBACK = "127.0.0.1"

FRONT_END = Path(__file__).with_name("front_end")
"""The App needs a page to start. Its own is built for a release, and a checkout lacks it."""


class Server:
    """A forked process with a line to it and a line from it."""

    def __init__(self, ctx: Context, name: str, main: Callable[[], Any]) -> None:
        self._ctx, self._name = ctx, name
        # Unlike a pipe, this never fills; and unlike a file, its writes are no points.
        self._complaints = os.memfd_create("stderr")
        with ctx.fixture(name):
            self._process = Child(
                [sys.executable], main=main, stdin=PIPE, stdout=PIPE, stderr=self._complaints, text=True
            )

    def write(self, line: str) -> None:
        print(line, file=self._process.stdin, flush=True)

    def read(self) -> str:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return str(line)
        raise EOFError("its process ended")

    @contextmanager
    def talking(self) -> Iterator[None]:
        """A failure in here is the adapter's, and is told with the end of what the server complained of."""
        with self._ctx.fixture(self._name):
            try:
                yield
            except Exception as error:
                printed = os.pread(self._complaints, os.fstat(self._complaints).st_size, 0)
                raise RuntimeError(f"{error!r}\n{printed[-1500:].decode(errors='replace')}") from None

    def close(self) -> None:
        with self._process:
            self._process.kill()
        os.close(self._complaints)


@contextmanager
def mcp(ctx: Context, make: Callable[[], Any]) -> Iterator[Callable[..., Any]]:
    """Serve what `make` returns on standard streams, and give a function that calls its tools."""
    with closing(Server(ctx, "the MCP server", lambda: make().run())) as server:

        def ask(method: str, **params: Any) -> Any:
            server.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, "id": 1}))
            answer = json.loads(server.read())
            if "result" not in answer:
                raise ValueError(f"{method} was answered with {answer}")
            return answer["result"]

        def call(tool: str, **arguments: Any) -> Any:
            with server.talking():
                if tool not in tools:
                    raise LookupError(f"it has no tool {tool}")
                result = ask("tools/call", name=tool, arguments=arguments)
                text = result["content"][0]["text"]
            if result["isError"]:
                return {"ok": False, "error": text}
            # A command's diagnostics may follow its JSON.
            return json.JSONDecoder().raw_decode(text)[0]

        with server.talking():
            client = {"name": "aftercrash", "version": "0"}
            ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
            server.write(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}))
            tools = [tool["name"] for tool in ask("tools/list")["tools"]]
        yield call


@contextmanager
def app(ctx: Context) -> Iterator[Callable[..., Any]]:
    """Serve the App on a free loopback port, and give a function that gets a path or posts to it."""
    with closing(Server(ctx, "the App's server", partial(_serve_app, ctx))) as server:
        with server.talking():
            port = next(int(line[5:]) for line in iter(server.read, "") if line.startswith("port "))

        def get(path: str, posted: Any = None) -> Any:
            with server.talking(), closing(http.client.HTTPConnection(LOOPBACK, port)) as connection:
                body, kind = posted and json.dumps(posted), {"Content-Type": "application/json"}
                connection.request("POST" if posted else "GET", path, body, kind)
                return json.load(connection.getresponse())

        yield get


def _serve_app(ctx: Context) -> None:
    from loopx import chat_server
    from loopx.capabilities.manager_context.roundtrip import ReturnService

    serve = chat_server.ChatHTTPServer.serve_forever

    def announce(server: Any) -> None:
        print("port", server.server_address[1], flush=True)
        serve(server)

    chat_server.ChatHTTPServer.serve_forever = announce
    # A trace says when the pump runs, and with which sender.
    mock.patch.object(ReturnService, "start", lambda service: None).start()
    # No model and no messaging client may be found, even if this machine has one.
    nothing = os.path.join(ctx.world, "no-such-program")
    chat_server.serve_chat(
        registry_path=ctx.store / "registry.json",
        runtime_root_override=ctx.store / "runtime",
        scan_roots=[ctx.store / "project"],
        host=LOOPBACK,
        port=0,
        assets_dir=FRONT_END,
        **dict.fromkeys(("codex_bin", "claude_bin", "kiro_cli_bin", "lark_cli_bin"), nothing),
    )
