"""The interface of transports, which carry JSON-RPC messages to one MCP server and back."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress

import aiohttp

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Json, Outage
from labrack_gateway.upstreams.json_or_yaml import read_json
from labrack_shared.errors import LabrackError

CLEANUP_SECONDS = 2

Receiver = Callable[[Json, int | None], Awaitable[None]]
"""Takes a server's request or notification, and the id of the request that it came with."""


class NotRun(Outage):
    """The server did not run a request: it has lost the session or speaks another protocol.

    It is therefore safe to connect anew and send the request again.
    """


class McpTransport(ABC):
    cancels_by_closing = False
    """Whether abandoning a request tells the server to cancel it, with no message."""
    closes_on_timeout = False
    receive: Receiver

    def __init__(self, name: str, background: Background) -> None:
        self.name, self.background = name, background
        self.closed = asyncio.Event()

    async def open(self, principal: Principal | None) -> None:  # noqa: B027 - optional
        pass

    async def begin_session(self, version: str, principal: Principal | None) -> None:
        """Complete the handshake of a revision before 2026-07-28."""
        await self.send({"jsonrpc": "2.0", "method": "notifications/initialized"}, principal)

    @abstractmethod
    async def request(
        self, message: Json, headers: Mapping[str, str], principal: Principal | None
    ) -> Json:
        """Send a request and return the response."""

    @abstractmethod
    async def send(self, message: Json, principal: Principal | None) -> None:
        """Send a notification or a response."""

    @abstractmethod
    def close(self) -> None: ...

    def try_in_background(self, work: Awaitable[None]) -> None:
        """Do something brief that nobody waits for, and whose failure does not matter."""

        async def attempt() -> None:
            with suppress(aiohttp.ClientError, LabrackError, TimeoutError):
                async with asyncio.timeout(CLEANUP_SECONDS):
                    await work

        self.background.finish(attempt())


class SingleStreamTransport(McpTransport):
    """A transport on which everything from the server comes in one stream."""

    def __init__(self, name: str, background: Background) -> None:
        super().__init__(name, background)
        self._waiting: dict[int, asyncio.Future[Json | LabrackError]] = {}

    async def request(
        self, message: Json, headers: Mapping[str, str], principal: Principal | None
    ) -> Json:
        if self.closed.is_set():
            raise NotRun(f"{self.name} has stopped.")
        answer = self._waiting[message["id"]] = asyncio.Future[Json | LabrackError]()
        try:
            await self.send(message, principal)
            response = await answer
        finally:
            del self._waiting[message["id"]]
        if isinstance(response, LabrackError):
            raise response
        return response

    async def _read(self, stream: AsyncIterator[bytes | str]) -> None:
        try:
            async for text in stream:
                message = parse_message(text)
                if "method" in message:
                    await self.receive(message, None)
                elif isinstance(number := message.get("id"), int):
                    answer = self._waiting.get(number)
                    if answer and not answer.done():
                        answer.set_result(message)
        except LabrackError as error:
            self._fail_waiting(error)
        except aiohttp.ClientError:
            pass
        finally:
            self.close()

    def _fail_waiting(self, reason: LabrackError) -> None:
        self.closed.set()
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_result(reason)


def parse_message(text: bytes | str) -> Json:
    """Empty if it is no JSON object: servers also print banners and blank lines."""
    try:
        return as_object(read_json(text))
    except ValueError:
        return {}


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}
