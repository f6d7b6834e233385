"""A server behind the gateway: HTTP for calls that the gateway has signed, and for no others."""

import os
import signal
import socket
import threading
from typing import Any

import uvicorn
from mcp.server._streamable_http_modern import handle_modern_request
from mcp.server.lowlevel import Server
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from labrack_shared.errors import Unauthenticated
from labrack_shared.protocol.assertions import AssertionVerifier
from labrack_shared.protocol.call_replies import CallReply, is_tool_call
from labrack_shared.protocol.joined_writes import JoinedWrites
from labrack_shared.protocol.json_limits import MAX_MCP_BYTES
from labrack_shared.protocol.listening import prepare_to_serve

PATH = "/mcp"
MAX_BODY_BYTES = 2 * MAX_MCP_BYTES
"""The gateway adds to the request of a client."""
STOP_SECONDS = 2


class RequireAssertion:
    def __init__(self, app: ASGIApp, verifier: AssertionVerifier) -> None:
        self._app = app
        self._verifier = verifier

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            token = Headers(scope=scope).get("authorization", "").removeprefix("Bearer ")
            if scope["path"] == "/healthz":
                app = JSONResponse({"status": "ok"})
            else:
                try:
                    scope.setdefault("state", {})["assertion"] = self._verifier.verify(token)
                except Unauthenticated as error:
                    app = JSONResponse(error.as_json(), 401, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)


class ToolCalls:
    """The SDK checks and dispatches a call as if to answer in JSON, and `CallReply` sends it."""

    def __init__(self, app: ASGIApp, server: Server[Any]) -> None:
        self._app, self._server = app, server

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] == PATH and is_tool_call(scope):
            size = dict(scope["headers"]).get(b"content-length", b"")
            if size.isdigit() and int(size) <= MAX_BODY_BYTES:
                reply = scope["state"]["reply"] = CallReply(receive, send)
                with reply.while_wanted():
                    await handle_modern_request(
                        self._server, None, True, None, scope, reply.receive, reply.send
                    )
                return
        await self._app(scope, receive, send)


def serve(app: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        http=JoinedWrites,
        ws="none",
        proxy_headers=False,
        server_header=False,
        date_header=False,
        # Longer than the gateway keeps a connection, so that it never reuses one being closed.
        timeout_keep_alive=600,
        timeout_graceful_shutdown=STOP_SECONDS,
    )
    prepare_to_serve()
    uvicorn.Server(config).run([listener])


def stop_with_parent() -> None:
    """Stop when stdin closes, as it does however the supervisor ends, SIGKILL included."""

    def watch() -> None:
        while os.read(0, 1024):
            pass
        os.kill(os.getpid(), signal.SIGTERM)
        threading.Event().wait(3 * STOP_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
