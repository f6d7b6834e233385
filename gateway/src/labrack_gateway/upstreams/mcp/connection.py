"""One user's connection to one MCP server: the handshake, requests, and the server's messages."""

import asyncio
import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
import mcp_types as types
from mcp.shared import inbound
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types import version as revisions

from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Client, Json, Request
from labrack_gateway.upstreams.mcp.transport import McpTransport, NotRun, as_object
from labrack_shared.errors import LabrackError, Unavailable
from labrack_shared.version import VERSION

CLIENT_INFO = {"name": "labrack", "version": VERSION}
# A session serves all of a user's clients, so it declares whatever any client may answer. Roots
# are left out: a server would take them as folders on the gateway's machine that it may open.
SESSION_CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}}
INITIALIZE: Json = {"capabilities": SESSION_CAPABILITIES, "clientInfo": CLIENT_INFO}
LISTEN = "subscriptions/listen"
RETRY_SECONDS = 2
FAILURES = (aiohttp.ClientError, LabrackError, MCPError)


class McpConnection:
    def __init__(
        self,
        transport: McpTransport,
        principal: Principal | None,
        changed: Callable[[Principal | None], None],
        modern: bool,
    ) -> None:
        self.transport, self.modern = transport, modern
        self.capabilities: Json = {}
        self._watchers: dict[str, list[Callable[[], None]]] = {}
        self._following: asyncio.Task[None] | None = None
        self.principal, self._changed = principal, changed
        self._numbers = itertools.count(1)
        self._requests: dict[int, Request] = {}
        self._questions: dict[asyncio.Task[None], Request | None] = {}
        self._used_at = time.monotonic()
        transport.receive = self._receive

    @property
    def idle_seconds(self) -> float:
        is_busy = any(request.method != LISTEN for request in self._requests.values())
        return 0 if is_busy or self._watchers else time.monotonic() - self._used_at

    async def handshake(self) -> None:
        """Learn the server's capabilities. Before 2026-07-28, that also opens a session."""
        if self.modern:
            result = await self.request(Request("server/discover", {}, self.principal))
            agreed = revisions.LATEST_MODERN_VERSION in (result.get("supportedVersions") or ())
        else:
            params = {"protocolVersion": revisions.LATEST_HANDSHAKE_VERSION, **INITIALIZE}
            result = await self.request(Request("initialize", params, self.principal))
            agreed = result.get("protocolVersion") in revisions.HANDSHAKE_PROTOCOL_VERSIONS
        if not agreed:
            raise NotRun(f"{self.transport.name} speaks no revision of MCP that labrack knows.")
        self.capabilities = as_object(result.get("capabilities"))
        if not self.modern:
            await self.transport.begin_session(result["protocolVersion"], self.principal)

    async def request(self, request: Request) -> Json:
        """The result of a request. The server's own JSON-RPC error is raised as `MCPError`."""
        number = next(self._numbers)
        self._requests[number], self.principal = request, request.principal
        message, headers = self._build_message(number, request)
        try:
            response = await self.transport.request(message, headers, request.principal)
        except asyncio.CancelledError:
            if not self.transport.cancels_by_closing and request.method != "initialize":
                params = {"requestId": number}
                self._send_later({"method": "notifications/cancelled", "params": params})
            raise
        finally:
            del self._requests[number]
            self._used_at = time.monotonic()
            for question, about in self._questions.items():
                if about is request:
                    question.cancel()
        error, result = as_object(response.get("error")), response.get("result")
        if isinstance(error.get("code"), int):
            raise MCPError(error["code"], str(error.get("message")), error.get("data"))
        if not isinstance(result, dict):
            raise Unavailable(f"{self.transport.name} answered with neither a result nor an error.")
        return result

    def follow_lists(self) -> None:
        """Keep a request open on which a server of 2026-07-28 announces changes to its lists."""
        wanted = {
            f"{kind}ListChanged": True
            for kind in ("tools", "prompts", "resources")
            if as_object(self.capabilities.get(kind)).get("listChanged")
        }

        async def follow() -> None:
            began = time.monotonic()
            with suppress(*FAILURES):
                await self.request(Request(LISTEN, {"notifications": wanted}, self.principal))
            self._following = None
            if time.monotonic() - began > RETRY_SECONDS:
                self._changed(self.principal)  # It may be restarting, with other tools.

        if wanted and self._following is None:
            self._following = self.transport.background.start(follow())

    async def watch(
        self, principal: Principal, uri: str, updated: Callable[[], None], started: asyncio.Event
    ) -> None:
        """Report a resource's updates for as long as this connection lasts."""
        watchers = self._watchers.setdefault(uri, [])
        watchers.append(updated)
        try:
            with suppress(MCPError):  # A server that refuses would refuse again, so do not retry.
                if self.modern:
                    wanted = {"notifications": {"resourceSubscriptions": [uri]}}
                    await self.request(Request(LISTEN, wanted, principal, Subscriber(started)))
                    return
                await self.request(Request("resources/subscribe", {"uri": uri}, principal))
            started.set()
            await self.transport.closed.wait()
        finally:
            watchers.remove(updated)
            if not watchers:
                del self._watchers[uri]
                if not self.modern:
                    message = {"method": "resources/unsubscribe", "params": {"uri": uri}}
                    self._send_later({"id": next(self._numbers), **message})

    def close(self) -> None:
        if self._following:
            self._following.cancel()
        self.transport.close()

    def _send_later(self, message: Json) -> None:
        """Send a message without waiting for it to arrive."""
        if not self.transport.closed.is_set():
            sending = self.transport.send({"jsonrpc": "2.0", **message}, self.principal)
            self.transport.try_in_background(sending)

    def _build_message(self, number: int, request: Request) -> tuple[Json, dict[str, str]]:
        params, client = dict(request.params), request.client
        meta = dict(params.pop("_meta", None) or {})
        headers = {}
        if client.wants_progress:
            meta["progressToken"] = number
        if self.modern:
            meta[types.PROTOCOL_VERSION_META_KEY] = revisions.LATEST_MODERN_VERSION
            meta[types.CLIENT_INFO_META_KEY] = CLIENT_INFO
            meta[types.CLIENT_CAPABILITIES_META_KEY] = client.capabilities
            if client.log_level:
                meta[types.LOG_LEVEL_META_KEY] = client.log_level
            headers = inbound.mcp_param_headers(request.header_map, params.get("arguments") or {})
            headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = revisions.LATEST_MODERN_VERSION
            headers[inbound.MCP_METHOD_HEADER] = request.method
            if key := inbound.NAME_BEARING_METHODS.get(request.method):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
        if meta:
            params["_meta"] = meta
        return {"jsonrpc": "2.0", "id": number, "method": request.method, "params": params}, headers

    async def _receive(self, message: Json, number: int | None) -> None:
        method, params = str(message["method"]), as_object(message.get("params"))
        subscription = as_object(params.get("_meta")).get(SUBSCRIPTION_ID_META_KEY)
        request = self._request_for(number or params.get("progressToken") or subscription)
        if "id" in message:
            # In a task of its own, since the answer may take a person minutes.
            answering = self._answer(message["id"], method, params, request)
            task = self.transport.background.start(answering)
            self._questions[task] = request
            task.add_done_callback(self._questions.pop)
        elif method.endswith("/list_changed"):
            self._changed(self.principal)
        elif method == "notifications/resources/updated":
            for updated in self._watchers.get(str(params.get("uri")), ()):
                updated()
        elif request:
            await request.notify(method, params)

    def _request_for(self, number: object) -> Request | None:
        """The request that a message belongs to. If it names none, this user's latest."""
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
            self._send_later({"id": number, "error": error.error.model_dump(exclude_none=True)})
        else:
            self._send_later({"id": number, "result": result})


@dataclass
class Subscriber(Client):
    """Sets `started` at a subscription's first notification, which confirms it."""

    started: asyncio.Event

    async def notify(self, method: str, params: Json) -> None:
        self.started.set()
