"""A way of carrying JSON-RPC messages to one MCP server and back."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping

from pydantic_core import from_json

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Json
from labrack_shared.errors import LabrackError, Unavailable

Receiver = Callable[[Json, int | None], Awaitable[None]]
"""Takes a server's request or notification, and the id of the request that it came with."""


class NotTaken(Unavailable):
    """The server did not take a request, as it has lost the session or speaks another protocol.

    Nothing ran, so it is safe to connect anew and send the request again.
    """


class Channel(ABC):
    cancels_by_closing = False
    """Whether the server sees it when a request is given up."""
    receive: Receiver

    def __init__(self, name: str, background: Background) -> None:
        self.name = name
        self.closed = asyncio.Event()
        self._background = background

    async def open(self, principal: Principal | None) -> None:  # noqa: B027 - optional
        pass

    def began_session(self, version: str) -> None:  # noqa: B027 - optional
        """The handshake of an earlier revision has agreed on a version."""

    async def listen(self) -> None:  # noqa: B027 - optional
        """Make ready for the messages that a server sends outside any request."""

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


class Duplex(Channel):
    """A channel on which everything from the server comes in one stream."""

    def __init__(self, name: str, background: Background) -> None:
        super().__init__(name, background)
        self._waiting: dict[int, asyncio.Future[Json | LabrackError]] = {}

    async def request(
        self, message: Json, headers: Mapping[str, str], principal: Principal | None
    ) -> Json:
        if self.closed.is_set():
            raise NotTaken(f"{self.name} has stopped.")
        answer = self._waiting[message["id"]] = asyncio.Future[Json | LabrackError]()
        try:
            await self.send(message, principal)
            response = await answer
        finally:
            del self._waiting[message["id"]]
        if isinstance(response, LabrackError):
            raise response
        return response

    async def _deliver(self, text: bytes | str) -> None:
        if (message := parse(text)) is None:
            return  # Servers print banners and blank lines.
        if "method" in message:
            await self.receive(message, None)
        elif isinstance(number := message.get("id"), int):
            answer = self._waiting.get(number)
            if answer and not answer.done():
                answer.set_result(message)

    def _end(self, reason: LabrackError) -> None:
        self.closed.set()
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_result(reason)


def parse(text: bytes | str) -> Json | None:
    try:
        message = from_json(text)
    except ValueError:
        return None
    return message if isinstance(message, dict) else None
