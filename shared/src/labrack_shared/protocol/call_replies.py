"""The HTTP reply to a tool call of MCP 2026-07-28: plain JSON, or a stream once there is news.

The SDK's streaming reply takes three tasks and a channel for every call. This one takes a task only
when a call proves slow, to stop it if its client goes and to keep its connection open.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
from mcp_types.version import LATEST_MODERN_VERSION
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.types import Message, Receive, Scope, Send

SLOW_SECONDS = 0.05
EVENT = b"event: message\r\ndata: %b\r\n\r\n"
STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache, no-transform"),
    (b"x-accel-buffering", b"no"),
]


def is_tool_call(scope: Scope) -> bool:
    """By its headers, which must still be compared with its body."""
    headers = dict(scope["headers"])
    return (
        scope["method"] == "POST"
        and headers.get(b"mcp-method") == b"tools/call"
        and headers.get(b"mcp-protocol-version") == LATEST_MODERN_VERSION.encode()
        and headers.get(b"content-type") == b"application/json"
        and headers.get(b"accept", b"").replace(b" ", b"") == b"application/json,text/event-stream"
        and len(headers) == len(scope["headers"])
    )


class CallReply:
    def __init__(self, receive: Receive, send: Send, ping_seconds: float = 15) -> None:
        self._receive, self._send, self._ping_seconds = receive, send, ping_seconds
        self._wanted = anyio.CancelScope()
        self._writing = asyncio.Lock()
        self._is_stream = self._has_ended = False
        self._watching: asyncio.TimerHandle | asyncio.Task[None] | None = None

    @contextmanager
    def while_wanted(self) -> Iterator[None]:
        """The block is cancelled if the client hangs up."""
        try:
            with self._wanted:
                yield
        finally:
            self._end()

    def watch(self) -> None:
        """Call it once the request's body has been read."""

        def begin() -> None:
            self._watching = asyncio.create_task(self._watch())

        self._watching = asyncio.get_running_loop().call_later(SLOW_SECONDS, begin)

    async def receive(self) -> Message:
        """For an ASGI application that reads the body."""
        message = await self._receive()
        if not message.get("more_body"):
            self.watch()
        return message

    async def send(self, message: Message) -> None:
        """For an ASGI application that answers with JSON, in one piece."""
        self._end()
        if not self._is_stream:
            await self._send(message)
        elif body := message.get("body"):
            await self._stream(EVENT % body, more=False)

    async def notify(self, notification: BaseModel) -> None:
        if not self._has_ended:
            fields = notification.model_dump(mode="json", by_alias=True, exclude_none=True)
            await self._stream(EVENT % to_json({"jsonrpc": "2.0", **fields}, inf_nan_mode="null"))

    def _end(self) -> None:
        self._has_ended = True
        if self._watching:
            self._watching.cancel()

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
