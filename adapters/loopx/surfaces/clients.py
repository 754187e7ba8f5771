"""Clients for LoopX's MCP servers and its App. Each starts its own server, and ends it."""

from __future__ import annotations

import http.client
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from subprocess import PIPE
from typing import TYPE_CHECKING, Any

from .children import Child

if TYPE_CHECKING:
    from aftercrash import Context

LOOPBACK = "127.0.0.1"


@contextmanager
def _serving(main: Callable[[], Any]) -> Iterator[Child]:
    with Child([sys.executable], main=main, stdin=PIPE, stdout=PIPE, text=True) as server:
        try:
            yield server
        finally:
            server.kill()


@contextmanager
def mcp(server: Callable[[], Any]) -> Iterator[Callable[..., Any]]:
    """Serve what `server` makes on standard streams, and give a function that calls its tools."""
    with _serving(lambda: server().run()) as process:

        def send(method: str, answered: bool = True, **params: Any) -> Any:
            assert process.stdin and process.stdout
            message = {
                "jsonrpc": "2.0",
                "method": method,
                "params": params,
                **({"id": 1} if answered else {}),
            }
            print(json.dumps(message), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())["result"] if answered else None

        def call(tool: str, **arguments: Any) -> Any:
            result = send("tools/call", name=tool, arguments=arguments)
            text = result["content"][0]["text"]
            # A command's diagnostics may follow its JSON.
            return (
                {"ok": False, "error": text} if result["isError"] else json.JSONDecoder().raw_decode(text)[0]
            )

        client = {"name": "aftercrash", "version": "0"}
        send("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        send("notifications/initialized", answered=False)
        yield call


@contextmanager
def app(ctx: Context) -> Iterator[Callable[..., Any]]:
    """Serve the App on a free loopback port, and give a function that gets a path or posts to it."""
    with _serving(partial(_serve_app, ctx)) as process:
        assert process.stdout
        port = next(int(line[5:]) for line in process.stdout if line.startswith("port "))

        def get(path: str, posted: Any = None) -> Any:
            with closing(http.client.HTTPConnection(LOOPBACK, port)) as connection:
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
    ReturnService.start = lambda service: None
    # No model and no messaging client may be found, even if this machine has one.
    nothing = os.path.join(ctx.world, "no-such-program")
    chat_server.serve_chat(
        registry_path=ctx.store / "registry.json",
        runtime_root_override=ctx.store / "runtime",
        scan_roots=[ctx.store / "project"],
        host=LOOPBACK,
        port=0,
        **dict.fromkeys(("codex_bin", "claude_bin", "kiro_cli_bin", "lark_cli_bin"), nothing),
    )
