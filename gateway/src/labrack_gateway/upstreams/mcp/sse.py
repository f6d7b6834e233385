"""The HTTP+SSE transport of 2024: one stream from the server, and a URL to post to."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp
import httpx2
from pydantic_core import to_json
from yarl import URL

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Json
from labrack_gateway.upstreams.credentials import Remote
from labrack_gateway.upstreams.mcp.channel import Duplex, NotTaken
from labrack_gateway.upstreams.mcp.streamable import EVENTS, POST_HEADERS
from labrack_shared.errors import Forbidden, LabrackError, Unavailable


class Sse(Duplex):
    def __init__(self, remote: Remote, url: str, background: Background) -> None:
        super().__init__(remote.name, background)
        self._remote, self._url = remote, url
        self._stream: aiohttp.ClientResponse | None = None
        self._reading: asyncio.Task[None] | None = None

    async def open(self, principal: Principal | None) -> None:
        network = self._remote.network
        stream = await self._remote.request("GET", self._url, principal, {"accept": EVENTS})
        self._stream, events = stream, network.events(stream)
        first = await anext(events, None) if stream.ok and stream.content_type == EVENTS else None
        if first is None or first.event != "endpoint":
            raise NotTaken(f"{self.name} did not answer as an MCP server (HTTP {stream.status}).")
        inbox = network.resolve(stream.url, first.data)
        if inbox.origin() != URL(self._url).origin():
            raise Forbidden(
                f"{self.name} wants its messages sent to another site, {inbox.origin()}.",
                "The administrator must register that site's address.",
            )
        self._inbox = str(inbox)
        self._reading = self._background.start(self._read(events))

    async def send(self, message: Json, principal: Principal | None) -> None:
        body = to_json(message)
        response = await self._remote.request("POST", self._inbox, principal, POST_HEADERS, body)
        response.release()
        if not response.ok:
            kind = NotTaken if response.status in (400, 404) else Unavailable
            raise kind(f"{self.name} answered HTTP {response.status}.")

    def close(self) -> None:
        self._end(Unavailable(f"{self.name} closed the connection before it answered."))
        if self._reading:
            self._reading.cancel()
        if self._stream:
            self._stream.close()

    async def _read(self, events: AsyncIterator[httpx2.ServerSentEvent]) -> None:
        try:
            async for event in events:
                await self._deliver(event.data)
        except LabrackError as error:
            self._end(error)
        except aiohttp.ClientError:
            pass
        finally:
            self.close()
