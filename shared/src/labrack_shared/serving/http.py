"""A server behind the gateway: HTTP for calls that the gateway has signed, and for no others."""

import os
import signal
import socket
import threading
from collections.abc import Mapping
from functools import partial
from typing import Any

import uvicorn
from mcp_types import ProgressNotification, ProgressNotificationParams
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from labrack_shared.errors import Unauthenticated
from labrack_shared.protocol.assertions import AssertionVerifier
from labrack_shared.protocol.call_replies import (
    CallReply,
    headers_of_call,
    replaying,
    well_formed_call,
)
from labrack_shared.protocol.joined_writes import JoinedWrites
from labrack_shared.protocol.json_limits import MAX_MCP_BYTES
from labrack_shared.protocol.listening import prepare_to_serve
from labrack_shared.serving.mcp_tool import ToolEdge

PATH = "/mcp"
MAX_BODY_BYTES = 2 * MAX_MCP_BYTES
"""The gateway adds to the request of a client."""
STOP_SECONDS = 2
PLAIN_PARAMS = {"name", "arguments", "_meta"}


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
    """A well-formed call goes straight to its tool, and every other request to the SDK's server."""

    def __init__(self, app: ASGIApp, tools: Mapping[str, ToolEdge]) -> None:
        self._app, self._tools = app, tools

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = scope["type"] == "http" and scope["path"] == PATH and headers_of_call(scope)
        if not (headers and 0 < int(headers.get("content-length", 0)) <= MAX_BODY_BYTES):
            await self._app(scope, receive, send)
            return
        try:
            body = await Request(scope, receive).body()
        except ClientDisconnect:
            return
        call = well_formed_call(body, headers)
        tool = self._tools.get(call["params"]["name"]) if call else None
        if not (call and tool and call["params"].keys() <= PLAIN_PARAMS):
            await self._app(scope, replaying(body, receive), send)
            return
        meta, arguments = call["params"]["_meta"], call["params"].get("arguments") or {}
        reply, assertion = CallReply(receive, send), scope["state"]["assertion"]
        report = partial(_report, reply, meta.get("progressToken"))
        await reply.answer(call["id"], tool.answer(arguments, meta, lambda _: assertion, report))


async def _report(
    reply: CallReply, token: Any, done: float, total: float | None, message: str
) -> None:
    if token is not None:
        step = ProgressNotificationParams(
            progress_token=token, progress=done, total=total, message=message
        )
        await reply.notify(ProgressNotification(params=step))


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
