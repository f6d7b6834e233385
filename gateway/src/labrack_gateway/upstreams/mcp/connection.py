"""One user's conversation with one MCP server, in the era that the server speaks."""

import asyncio
import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import aiohttp
import mcp_types as types
from mcp.shared import inbound
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    LATEST_MODERN_VERSION,
)

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Json, Request
from labrack_gateway.upstreams.mcp.channel import Channel, NotTaken
from labrack_shared.errors import LabrackError, Unavailable
from labrack_shared.version import VERSION

CLIENT_INFO = {"name": "labrack", "version": VERSION}
# A session outlives the client that opened it, so it claims all that any client may answer. Not
# roots: servers take them as folders that they may open, and they would be the gateway's.
SESSION_CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}
LISTEN = "subscriptions/listen"
CANCEL_SECONDS = 2


class Connection:
    def __init__(
        self,
        channel: Channel,
        background: Background,
        principal: Principal | None,
        changed: Callable[[Principal | None], None],
        *,
        modern: bool,
    ) -> None:
        self.channel, self.modern = channel, modern
        self.capabilities: Json = {}
        self.watchers: dict[str, list[Callable[[], None]]] = {}
        self.following: asyncio.Task[None] | None = None
        """The modern era's request to hear of changed lists."""
        self.principal = principal
        self._background, self._changed = background, changed
        self._numbers = itertools.count(1)
        self._requests: dict[int, Request] = {}
        self._questions: dict[asyncio.Task[None], Request | None] = {}
        self._used_at = time.monotonic()
        channel.receive = self._receive

    @property
    def idle_seconds(self) -> float:
        at_work = any(request.method != LISTEN for request in self._requests.values())
        return 0 if at_work or self.watchers else time.monotonic() - self._used_at

    def offers(self, capability: str, feature: str) -> bool:
        declared = self.capabilities.get(capability)
        return isinstance(declared, dict) and bool(declared.get(feature))

    async def greet(self) -> None:
        """Learn what the server can do; in the earlier era, that also opens a session."""
        if self.modern:
            result = await self.request(Request("server/discover", {}, self.principal))
            agreed = LATEST_MODERN_VERSION in (result.get("supportedVersions") or ())
        else:
            hello = {
                "protocolVersion": LATEST_HANDSHAKE_VERSION,
                "capabilities": SESSION_CAPABILITIES,
                "clientInfo": CLIENT_INFO,
            }
            result = await self.request(Request("initialize", hello, self.principal))
            agreed = result.get("protocolVersion") in HANDSHAKE_PROTOCOL_VERSIONS
        if not agreed:
            raise NotTaken(f"{self.channel.name} speaks no revision of MCP that labrack knows.")
        self.capabilities = _object(result.get("capabilities"))
        if not self.modern:
            self.channel.began_session(result["protocolVersion"])
            ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
            await self.channel.send(ready, self.principal)
            await self.channel.listen()

    async def request(self, request: Request) -> Json:
        """The result of a request. The server's own JSON-RPC error is raised as `MCPError`."""
        number = next(self._numbers)
        self._requests[number], self.principal = request, request.principal
        message, headers = self._compose(number, request)
        try:
            response = await self.channel.request(message, headers, request.principal)
        except asyncio.CancelledError:
            if not self.channel.cancels_by_closing and request.method != "initialize":
                self.tell({"method": "notifications/cancelled", "params": {"requestId": number}})
            raise
        finally:
            del self._requests[number]
            self._used_at = time.monotonic()
            for question, about in self._questions.items():
                if about is request:
                    question.cancel()
        error, result = _object(response.get("error")), response.get("result")
        if isinstance(error.get("code"), int):
            raise MCPError(error["code"], str(error.get("message")), error.get("data"))
        if not isinstance(result, dict):
            raise Unavailable(f"{self.channel.name} answered with neither a result nor an error.")
        return result

    def tell(self, message: Json) -> None:
        """Send something whose arrival nobody waits for."""

        async def send() -> None:
            with suppress(aiohttp.ClientError, LabrackError, TimeoutError):
                async with asyncio.timeout(CANCEL_SECONDS):
                    await self.channel.send({"jsonrpc": "2.0", **message}, self.principal)

        if not self.channel.closed.is_set():
            self._background.finish(send())

    def unsubscribe(self, uri: str) -> None:
        number = next(self._numbers)
        self.tell({"id": number, "method": "resources/unsubscribe", "params": {"uri": uri}})

    def close(self) -> None:
        if self.following:
            self.following.cancel()
        self.channel.close()

    def _compose(self, number: int, request: Request) -> tuple[Json, dict[str, str]]:
        params, client = dict(request.params), request.client
        meta = dict(params.pop("_meta", None) or {})
        headers = {}
        if client.wants_progress:
            meta["progressToken"] = number
        if self.modern:
            meta[types.PROTOCOL_VERSION_META_KEY] = LATEST_MODERN_VERSION
            meta[types.CLIENT_INFO_META_KEY] = CLIENT_INFO
            meta[types.CLIENT_CAPABILITIES_META_KEY] = client.capabilities
            if client.log_level:
                meta[types.LOG_LEVEL_META_KEY] = client.log_level
            headers = inbound.mcp_param_headers(request.header_map, params.get("arguments") or {})
            headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = LATEST_MODERN_VERSION
            headers[inbound.MCP_METHOD_HEADER] = request.method
            if key := inbound.NAME_BEARING_METHODS.get(request.method):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
        if meta:
            params["_meta"] = meta
        return {"jsonrpc": "2.0", "id": number, "method": request.method, "params": params}, headers

    async def _receive(self, message: Json, number: int | None) -> None:
        method, params = str(message["method"]), _object(message.get("params"))
        subscription = _object(params.get("_meta")).get(SUBSCRIPTION_ID_META_KEY)
        request = self._request_for(number or params.get("progressToken") or subscription)
        if "id" in message:
            # In a task of its own, since the answer may take a person minutes.
            task = self._background.start(self._answer(message["id"], method, params, request))
            self._questions[task] = request
            task.add_done_callback(self._questions.pop)
        elif method.endswith("/list_changed"):
            self._changed(self.principal)
        elif method == "notifications/resources/updated":
            for updated in self.watchers.get(str(params.get("uri")), ()):
                updated()
        elif request:
            await request.notify(method, params)

    def _request_for(self, number: object) -> Request | None:
        """The request that a message is about: where it does not say, this user's latest."""
        if number is not None:
            return self._requests.get(number) if isinstance(number, int) else None
        return next((r for r in reversed(self._requests.values()) if r.method != LISTEN), None)

    async def _answer(self, number: Any, method: str, params: Json, about: Request | None) -> None:
        try:
            if method == "ping":
                result = {}
            elif about is None or method == "roots/list":
                raise MCPError(types.INVALID_REQUEST, f"No client is there to answer {method}.")
            else:
                result = await about.ask(method, params)
        except MCPError as error:
            self.tell({"id": number, "error": error.error.model_dump(exclude_none=True)})
        else:
            self.tell({"id": number, "result": result})


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}
