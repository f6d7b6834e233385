"""The MCP methods, for both eras: the SDK's low-level server over the catalogue."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, closing, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import ResourceUpdated, ServerEvent, event_to_notification
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from labrack_gateway.background import Background
from labrack_gateway.catalog.catalog import Catalog
from labrack_gateway.catalog.listing import KINDS, TOOLS, UNCACHED, Kind
from labrack_gateway.endpoint.changes import ChangeSubscriber
from labrack_gateway.endpoint.client import Context, McpClient, connection_of
from labrack_gateway.principal import Principal
from labrack_gateway.relay import Incoming, Relay
from labrack_gateway.upstreams.base import Json
from labrack_shared.errors import LabrackError
from labrack_shared.version import VERSION

MAX_WATCHED = 100
"""How many resources one client may subscribe to."""

current_principal: ContextVar[Principal] = ContextVar("current_principal")
"""For when the SDK checks a call's headers, where it does not say whose call it is."""


class Endpoint(Server[Any]):
    def __init__(self, catalog: Catalog, relay: Relay, background: Background) -> None:
        super().__init__("labrack", version=VERSION, get_tool_input_schema=self._header_schema)
        self._catalog, self._relay, self._background = catalog, relay, background
        handle = self.add_request_handler
        for kind in KINDS:
            handle(kind.method, types.PaginatedRequestParams, partial(self._list, kind))
        for method, params, relayed in (
            ("tools/call", types.CallToolRequestParams, relay.call_tool),
            ("prompts/get", types.GetPromptRequestParams, relay.get_prompt),
            ("resources/read", types.ReadResourceRequestParams, relay.read_resource),
            ("completion/complete", types.CompleteRequestParams, relay.complete),
        ):
            handle(method, params, partial(_pass_on, relayed))
        handle("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)
        handle("resources/subscribe", types.SubscribeRequestParams, self._subscribe)
        handle("resources/unsubscribe", types.UnsubscribeRequestParams, _unsubscribe)
        handle("logging/setLevel", types.SetLevelRequestParams, _set_level)

    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(True, True, True))

    def _header_schema(self, name: str) -> Mapping[str, Any] | None:
        """The schema of a tool that repeats arguments in headers, for the SDK to compare them."""
        tool = self._catalog.view(current_principal.get()).items[TOOLS].get(name)
        return tool.definition["inputSchema"] if tool and tool.header_map else None

    async def _list(self, kind: Kind, context: Context, _: object) -> Json:
        view = await self._catalog.settled_view(_principal(context))
        listed = {kind.key: [item.definition for item in view.items[kind].values()]}
        if _is_modern(context):
            return UNCACHED | listed
        self._session_audience(context)
        return listed

    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        principal, wanted = _principal(context), params.notifications
        with (
            closing(ChangeSubscriber(self._catalog, principal)) as audience,
            ExitStack() as watches,
        ):
            watched = []
            for uri in (wanted.resource_subscriptions or [])[:MAX_WATCHED]:
                with suppress(MCPError):
                    watches.callback(await self._watch(principal, uri, audience))
                    watched.append(uri)
            wanted.resource_subscriptions = watched
            return await ListenHandler(audience)(context, params)

    async def _subscribe(self, context: Context, params: types.SubscribeRequestParams) -> Json:
        audience = self._session_audience(context)
        watches = connection_of(context).state["watches"]
        if params.uri not in watches:
            if len(watches) >= MAX_WATCHED:
                raise MCPError(types.INVALID_REQUEST, f"At most {MAX_WATCHED} subscriptions.")
            stop = await self._watch(_principal(context), params.uri, audience)
            if watches.setdefault(params.uri, stop) is not stop:
                stop()
        return {}

    async def _watch(
        self, principal: Principal, uri: str, audience: ChangeSubscriber
    ) -> Callable[[], object]:
        source, original = await self._relay.locate(principal, uri)

        def updated() -> None:
            if self._catalog.acl.allows(principal.caller.groups, source.name):
                audience.tell(ResourceUpdated(uri))

        return await source.upstream.watch(principal, original, updated)

    def _session_audience(self, context: Context) -> ChangeSubscriber:
        """In the earlier era, a session that has listed anything hears of changes unasked."""
        connection = connection_of(context)
        audience: ChangeSubscriber | None = connection.state.get("audience")
        if audience is None:
            audience = connection.state["audience"] = ChangeSubscriber(
                self._catalog, _principal(context)
            )
            watches = connection.state["watches"] = {}

            def send(event: ServerEvent) -> None:
                message = event_to_notification(event, {}).model_dump(exclude_none=True)
                self._background.start(connection.notify(message["method"], _uri_of(event)))

            audience.subscribe(send)
            connection.exit_stack.callback(audience.close)
            connection.exit_stack.callback(lambda: [stop() for stop in watches.values()])
        return audience


async def _pass_on(
    relayed: Callable[[Incoming], Awaitable[Json]], context: Context, _: object
) -> Json:
    headers = context.request.headers if context.request else None
    incoming = Incoming(_principal(context), context.params or {}, McpClient(context), headers)
    try:
        result = await relayed(incoming)
    except LabrackError as error:
        raise MCPError(types.INTERNAL_ERROR, str(error), error.as_json()) from None
    if not _is_modern(context):
        if not isinstance(result.get("structuredContent"), dict):
            result.pop("structuredContent", None)  # The earlier era allows only objects.
        return {key: value for key, value in result.items() if key not in UNCACHED}
    if result.setdefault("resultType", "complete") == "complete" and "contents" in result:
        return {"ttlMs": 0} | result | {"cacheScope": "private"}
    return result


async def _unsubscribe(context: Context, params: types.UnsubscribeRequestParams) -> Json:
    if stop := connection_of(context).state.get("watches", {}).pop(params.uri, None):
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


def _uri_of(event: ServerEvent) -> Json | None:
    return {"uri": event.uri} if isinstance(event, ResourceUpdated) else None
