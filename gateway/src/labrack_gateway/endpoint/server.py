"""The MCP methods, in every protocol version: the SDK's low-level server over the catalogue."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import mcp_types as types
from mcp.server.connection import Connection
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, event_to_notification
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from starlette.requests import HTTPConnection

from labrack_gateway.catalog.listing import UNCACHED
from labrack_gateway.endpoint.changes import ChangeSubscriber
from labrack_gateway.endpoint.client import Context, McpClient, connection_of
from labrack_gateway.extension import Extension
from labrack_gateway.principal import Principal
from labrack_gateway.relay import ClientRequest
from labrack_gateway.services import GatewayServices
from labrack_gateway.upstreams.base import ITEM_KINDS, ItemKind, Json
from labrack_shared.errors import LabrackError
from labrack_shared.version import VERSION

Relayed = Callable[[ClientRequest], Awaitable[Json]]

SERVER_INFO = {types.SERVER_INFO_META_KEY: {"name": "labrack", "version": VERSION}}
MAX_SUBSCRIPTIONS = 100
"""How many resources one client may subscribe to."""

current_request: ContextVar[HTTPConnection] = ContextVar("current_request")
"""The SDK asks for a tool's schema, and for the instructions, without saying for which request."""


class McpEndpoint(Server[Any]):
    def __init__(self, gateway: GatewayServices, extension: Extension) -> None:
        super().__init__("labrack", version=VERSION, get_tool_input_schema=self._header_schema)
        self.middleware.clear()  # It holds only the SDK's tracing. The audit makes the spans.
        self._gateway, self._extension = gateway, extension
        handle = self.add_request_handler
        for kind in ITEM_KINDS:
            handle(kind.method, types.PaginatedRequestParams, partial(self._list, kind))
        for method, params, relayed in (
            ("tools/call", types.CallToolRequestParams, gateway.search.call_tool),
            ("prompts/get", types.GetPromptRequestParams, gateway.relay.get_prompt),
            ("resources/read", types.ReadResourceRequestParams, gateway.relay.read_resource),
            ("completion/complete", types.CompleteRequestParams, gateway.relay.complete),
        ):
            handle(method, params, partial(_relay_request, relayed))
        handle("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)
        handle("resources/subscribe", types.SubscribeRequestParams, self._subscribe)
        handle("resources/unsubscribe", types.UnsubscribeRequestParams, _unsubscribe)
        handle("logging/setLevel", types.SetLevelRequestParams, _set_level)

    @property
    def instructions(self) -> str | None:
        return self._extension.instructions(current_request.get())

    @instructions.setter
    def instructions(self, _: str | None) -> None:
        """The SDK sets one text for everybody."""

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(True, True, True))

    def _header_schema(self, name: str) -> Mapping[str, Any] | None:
        """The schema of a tool that repeats arguments in headers, for the SDK to compare them."""
        tool = self._gateway.catalog.view(current_request.get().state.principal).tools.get(name)
        return tool.definition["inputSchema"] if tool and tool.header_map else None

    async def _list(self, kind: ItemKind, context: Context, _: object) -> Json:
        view = await self._gateway.catalog.listed_view(_principal(context))
        listed = {kind.key: view.listed(kind)}
        if view.unlisted:
            self._gateway.search.prepare(view)
        if _is_modern(context):
            return UNCACHED | listed
        self._session_subscriber(context)
        return listed

    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        principal, wanted = _principal(context), params.notifications
        with closing(ChangeSubscriber(self._gateway, principal)) as subscriber:
            for uri in (wanted.resource_subscriptions or [])[:MAX_SUBSCRIPTIONS]:
                with suppress(MCPError):
                    await subscriber.watch(principal, uri)
            wanted.resource_subscriptions = list(subscriber.watches)
            return await ListenHandler(subscriber)(context, params)

    async def _subscribe(self, context: Context, params: types.SubscribeRequestParams) -> Json:
        subscriber = self._session_subscriber(context)
        if params.uri not in subscriber.watches and len(subscriber.watches) >= MAX_SUBSCRIPTIONS:
            raise MCPError(types.INVALID_REQUEST, f"At most {MAX_SUBSCRIPTIONS} subscriptions.")
        await subscriber.watch(_principal(context), params.uri)
        return {}

    def _session_subscriber(self, context: Context) -> ChangeSubscriber:
        """Before MCP 2026-07-28, a session that has listed anything is notified of every change."""
        connection = connection_of(context)
        subscriber: ChangeSubscriber | None = connection.state.get("subscriber")
        if subscriber is None:
            subscriber = ChangeSubscriber(self._gateway, _principal(context))
            subscriber.subscribe(partial(self._notify, connection))
            connection.state["subscriber"] = subscriber
            connection.exit_stack.callback(subscriber.close)
        return subscriber

    def _notify(self, connection: Connection, event: ServerEvent) -> None:
        method = event_to_notification(event, {}).model_dump()["method"]
        params = {"uri": event.uri} if isinstance(event, ResourceUpdated) else None
        self._gateway.background.start(connection.notify(method, params))


async def _relay_request(relayed: Relayed, context: Context, _: object) -> Json:
    headers = context.request.headers if context.request else None
    client = McpClient(context)
    incoming = ClientRequest(_principal(context), context.params or {}, client, headers)
    return client.fitted(await relayed_result(relayed, incoming, modern=_is_modern(context)))


async def relayed_result(relayed: Relayed, incoming: ClientRequest, *, modern: bool) -> Json:
    try:
        result = await relayed(incoming)
    except LabrackError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error), error.as_json()) from None
    if not modern:
        if not isinstance(result.get("structuredContent"), dict):
            result.pop("structuredContent", None)  # MCP before 2026-07-28 allows only objects.
        return {key: value for key, value in result.items() if key not in UNCACHED}
    if result.setdefault("resultType", "complete") == "complete" and "contents" in result:
        return {"ttlMs": 0} | result | {"cacheScope": "private"}
    return result


async def _unsubscribe(context: Context, params: types.UnsubscribeRequestParams) -> Json:
    subscriber = connection_of(context).state.get("subscriber")
    if subscriber and (stop := subscriber.watches.pop(params.uri, None)):
        stop()
    return {}


async def _set_level(context: Context, params: types.SetLevelRequestParams) -> Json:
    connection_of(context).state["log_level"] = params.level
    return {}


def _principal(context: Context) -> Principal:
    assert context.request
    principal: Principal = context.request.state.principal
    return principal


def _is_modern(context: Context) -> bool:
    return context.protocol_version in MODERN_PROTOCOL_VERSIONS
