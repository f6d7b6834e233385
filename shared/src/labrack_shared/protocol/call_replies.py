"""A well-formed tool call of MCP 2026-07-28, answered without the SDK's server to save its CPU.

The SDK's own functions check the request. Whatever they doubt is left to its server to explain.
"""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any

import anyio
import mcp_types as types
from mcp.server.runner import modern_error_data
from mcp.shared import inbound
from mcp_types.methods import validate_client_request
from mcp_types.version import LATEST_MODERN_VERSION
from pydantic import BaseModel
from pydantic_core import from_json, to_json
from starlette.types import Message, Receive, Scope, Send

CALL = "tools/call"
# From a tool these are no fault of the HTTP request's.
ORDINARY_ERRORS = (types.PARSE_ERROR, types.INVALID_REQUEST, types.INVALID_PARAMS)
SLOW_SECONDS = 0.05
EVENT = b"event: message\r\ndata: %b\r\n\r\n"
JSON_HEADER = (b"content-type", b"application/json")
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


def headers_of_call(scope: Scope) -> dict[str, str] | None:
    """The request's headers, if they are those of a tool call and none is repeated."""
    headers = {key.decode("latin-1"): value.decode("latin-1") for key, value in scope["headers"]}
    is_call = (
        scope["method"] == "POST"
        and headers.get("mcp-method") == CALL
        and headers.get("mcp-protocol-version") == LATEST_MODERN_VERSION
        and headers.get("content-type") == "application/json"
        and headers.get("accept", "").replace(" ", "") == "application/json,text/event-stream"
        and len(headers) == len(scope["headers"])
    )
    return headers if is_call else None


def well_formed_call(body: bytes, headers: dict[str, str]) -> dict[str, Any] | None:
    """The JSON-RPC request, if it is valid and agrees with its `headers_of_call`."""
    with suppress(ValueError):
        request = types.JSONRPCRequest.model_validate(message := from_json(body))
        validate_client_request(CALL, LATEST_MODERN_VERSION, request.params)
        route = inbound.classify_inbound_request(message, headers=headers)
        if isinstance(route, inbound.InboundModernRoute):
            return {"id": request.id, "params": message["params"]}
    return None


def replaying(body: bytes, receive: Receive) -> Receive:
    """For the SDK's server, when the body has been read already."""
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay


class CallReply:
    """Plain JSON, or a stream once there is news. The request's body must have been read.

    The SDK's streaming reply takes three tasks and a channel for every call. This one takes a task
    only when a call proves slow, to stop it if its client goes and to keep its connection open.
    """

    def __init__(self, receive: Receive, send: Send, ping_seconds: float = 15) -> None:
        self._receive, self._send, self._ping_seconds = receive, send, ping_seconds
        self._wanted = anyio.CancelScope()
        self._writing = asyncio.Lock()
        self._is_stream = self._has_ended = False
        self._watching: asyncio.TimerHandle | asyncio.Task[None]

    async def answer(self, request_id: types.RequestId, work: Awaitable[dict[str, Any]]) -> None:
        """With the work's result or error. It is cancelled if the client hangs up."""
        self._watching = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._begin_to_watch)
        with self._wanted:
            try:
                status, body = 200, _message(id=request_id, result=await work)
            except Exception as cause:  # noqa: BLE001 - this is the edge
                error = modern_error_data(cause)
                status = inbound.ERROR_CODE_HTTP_STATUS.get(error.code, 200)
                status = 200 if error.code in ORDINARY_ERRORS else status
                body = _message(id=request_id, error=error.model_dump(exclude_none=True))
            finally:
                self._has_ended = True
                self._watching.cancel()
            if self._is_stream:
                await self._stream(EVENT % body, more=False)
                return
            headers = [(b"content-length", b"%d" % len(body)), JSON_HEADER]
            await self._send({"type": "http.response.start", "status": status, "headers": headers})
            await self._send({"type": "http.response.body", "body": body})

    async def notify(self, notification: BaseModel) -> None:
        if not self._has_ended:
            fields = notification.model_dump(mode="json", by_alias=True, exclude_none=True)
            await self._stream(EVENT % _message(**fields))

    def _begin_to_watch(self) -> None:
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while True:
            with anyio.move_on_after(self._ping_seconds):
                await self._receive()  # After the body, only a disconnection can come.
                self._wanted.cancel()
                return
            await self._stream(b": ping\r\n\r\n")

    async def _stream(self, body: bytes, *, more: bool = True) -> None:
        async with self._writing:
            if not self._is_stream:
                self._is_stream = True
                start = {"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS}
                await self._send(start)
            await self._send({"type": "http.response.body", "body": body, "more_body": more})


def _message(**fields: Any) -> bytes:
    return to_json({"jsonrpc": "2.0", **fields}, inf_nan_mode="null")
