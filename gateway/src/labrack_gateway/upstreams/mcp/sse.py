"""The HTTP+SSE transport of 2024: one stream from the server, and a URL to post to."""

import aiohttp
from pydantic_core import to_json
from yarl import URL

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Json, Outage
from labrack_gateway.upstreams.credentials import UpstreamHttp
from labrack_gateway.upstreams.mcp.streamable import POST_HEADERS
from labrack_gateway.upstreams.mcp.transport import NotRun, SingleStreamTransport
from labrack_gateway.upstreams.network import EVENTS
from labrack_shared.errors import Forbidden, Unavailable


class SseTransport(SingleStreamTransport):
    def __init__(self, http: UpstreamHttp, url: str, background: Background) -> None:
        super().__init__(http.name, background)
        self._http, self._url = http.with_new_jar(), url
        self._stream: aiohttp.ClientResponse | None = None

    async def open(self, principal: Principal | None) -> None:
        stream = await self._http.request("GET", self._url, principal, {"accept": EVENTS})
        self._stream, events = stream, self._http.pool.events(stream)
        first = await anext(events, None) if stream.ok and stream.content_type == EVENTS else None
        if first is None or first.event != "endpoint":
            raise NotRun(f"{self.name} did not answer as an MCP server (HTTP {stream.status}).")
        post_url = self._http.pool.resolve(stream.url, first.data)
        if post_url.origin() != URL(self._url).origin():
            raise Forbidden(
                f"{self.name} wants its messages sent to another site, {post_url.origin()}.",
                "The administrator must register that site's address.",
            )
        self._post_url = str(post_url)
        self.background.start(self._read(event.data async for event in events))

    async def send(self, message: Json, principal: Principal | None) -> None:
        body = to_json(message)
        response = await self._http.request("POST", self._post_url, principal, POST_HEADERS, body)
        response.release()
        if not response.ok:
            kind = Outage if response.status >= 500 else Unavailable
            kind = NotRun if response.status in (400, 404) else kind
            raise kind(f"{self.name} answered HTTP {response.status}.")

    def close(self) -> None:
        self._fail_waiting(Outage(f"{self.name} closed the connection before it answered."))
        if self._stream:
            self._stream.close()
