"""The Streamable HTTP transport: stateless in revision 2026-07-28, with a session before it."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

import aiohttp
from mcp_types import UNSUPPORTED_PROTOCOL_VERSION
from pydantic_core import to_json

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Json, Outage
from labrack_gateway.upstreams.credentials import UpstreamHttp
from labrack_gateway.upstreams.mcp.transport import McpTransport, NotRun, parse_message
from labrack_gateway.upstreams.network import EVENTS
from labrack_shared.errors import LabrackError, Unavailable

POST_HEADERS = {"content-type": "application/json", "accept": f"application/json, {EVENTS}"}
SESSION_HEADER = "mcp-session-id"
RETRY_SECONDS = 1


class StreamableTransport(McpTransport):
    cancels_by_closing = True

    def __init__(self, http: UpstreamHttp, url: str, background: Background) -> None:
        super().__init__(http.name, background)
        self._http, self._url = http.with_new_jar(), url
        self._session: dict[str, str] = {}
        self._principal: Principal | None = None
        self._listening: asyncio.Task[None] | None = None

    async def begin_session(self, version: str, principal: Principal | None) -> None:
        self._session["mcp-protocol-version"] = version
        self.cancels_by_closing = False
        await super().begin_session(version, principal)
        if SESSION_HEADER in self._session:
            opened = asyncio.Event()
            self._listening = self.background.start(self._listen(opened))
            # Some servers send the stream's headers only with its first event.
            with suppress(TimeoutError):
                await asyncio.wait_for(opened.wait(), RETRY_SECONDS / 4)

    async def request(
        self, message: Json, headers: Mapping[str, str], principal: Principal | None
    ) -> Json:
        response = await self._post(message, headers, principal)
        if message["method"] == "initialize" and SESSION_HEADER in response.headers:
            self._session[SESSION_HEADER] = response.headers[SESSION_HEADER]
        if response.ok and response.content_type == EVENTS:
            return await self._answer_in_stream(response, message["id"], principal)
        answer = parse_message(await self._http.pool.read(response))
        is_answer = answer.get("id") == message["id"]
        if is_answer and (response.ok or self._is_about_the_request(answer)):
            return answer
        if response.status == 403:
            raise self._http.refusal(response.status)
        if response.status in (200, 202, 400, 404, 405, 406, 415, 422):
            may_have_run = response.ok and message["method"] != "server/discover"
            kind: type[Unavailable] = Outage if may_have_run else NotRun
            raise kind(f"{self.name} did not answer as an MCP server (HTTP {response.status}).")
        kind = Outage if response.status >= 500 else Unavailable
        raise kind(f"{self.name} answered HTTP {response.status}.")

    async def send(self, message: Json, principal: Principal | None) -> None:
        (await self._post(message, {}, principal)).release()

    def close(self) -> None:
        if self._listening:
            self._listening.cancel()
        if SESSION_HEADER in self._session and not self.closed.is_set():
            self.try_in_background(self._end_session())
        self.closed.set()

    def _is_about_the_request(self, answer: Json) -> bool:
        """Whether an HTTP error concerns this request, and not the session or the revision."""
        error = answer.get("error")
        is_error = isinstance(error, dict) and error.get("code") != UNSUPPORTED_PROTOCOL_VERSION
        return is_error and not self._session

    async def _post(
        self, message: Json, headers: Mapping[str, str], principal: Principal | None
    ) -> aiohttp.ClientResponse:
        self._principal = principal
        headers = {**POST_HEADERS, **self._session, **headers}
        return await self._http.request("POST", self._url, principal, headers, to_json(message))

    async def _get(self, principal: Principal | None, resume: str = "") -> aiohttp.ClientResponse:
        """Open a stream of events; with `resume`, from after the event of that id."""
        headers = {"accept": EVENTS} | self._session | ({"last-event-id": resume} if resume else {})
        return await self._http.request("GET", self._url, principal, headers)

    async def _answer_in_stream(
        self, response: aiohttp.ClientResponse, number: int, principal: Principal | None
    ) -> Json:
        last_event, pause = "", float(RETRY_SECONDS)
        while response.ok and response.content_type == EVENTS:
            try:
                async for event in self._http.pool.events(response):
                    last_event = event.id or last_event
                    pause = pause if event.retry is None else max(event.retry / 1000, 0.05)
                    message = parse_message(event.data)
                    if "method" in message:
                        await self.receive(message, number)
                    elif message.get("id") == number:
                        if not response.content.is_eof():
                            self.try_in_background(_drain(response))
                        return message
            except BaseException as error:
                response.close()
                if not (isinstance(error, aiohttp.ClientPayloadError) and last_event):
                    raise
            if not (last_event and self._session):
                break
            # If the server numbers its events, a stream that ended or broke can be resumed.
            await asyncio.sleep(pause)
            response = await self._get(principal, last_event)
        response.close()
        raise Outage(f"{self.name} closed the connection before it answered.")

    async def _listen(self, opened: asyncio.Event) -> None:
        """Receive the messages that the server sends outside any request."""
        was_open = False
        while True:
            try:
                async with await self._get(self._principal) as response:
                    opened.set()
                    if not (response.ok and response.content_type == EVENTS):
                        is_gone = response.status in (400, 404)
                        break
                    was_open = True
                    with suppress(aiohttp.ClientError):
                        async for event in self._http.pool.events(response):
                            if "method" in (message := parse_message(event.data)):
                                await self.receive(message, None)
            except (aiohttp.ClientError, LabrackError) as error:
                is_gone = isinstance(error, aiohttp.ClientError)
                break
            await asyncio.sleep(RETRY_SECONDS)
        if was_open and is_gone:
            self.closed.set()  # The server has stopped, and the session with it.

    async def _end_session(self) -> None:
        (await self._http.request("DELETE", self._url, self._principal, self._session)).release()


async def _drain(response: aiohttp.ClientResponse) -> None:
    """A connection can be reused only once its response has been read to the end."""
    async with response:
        while await response.content.readany():
            pass
