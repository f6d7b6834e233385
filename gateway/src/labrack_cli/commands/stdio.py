"""`labrack stdio`: the gateway, for clients that can only start a program."""

from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

import anyio
from mcp.server.stdio import stdio_server
from mcp.shared import inbound
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import PROTOCOL_VERSION_META_KEY, JSONRPCError, JSONRPCRequest, JSONRPCResponse

from labrack_cli.client import DEFAULT_CLIENT, GatewayClient
from labrack_cli.local_lab import owner_token, running_url
from labrack_cli.own_folders import Folders, with_own_folders
from labrack_cli.serving import private_lab
from labrack_shared.errors import InvalidInput


async def stdio(*, folders: Folders = (), gateway: GatewayClient = DEFAULT_CLIENT) -> None:
    """Serve the whole catalogue on stdin and stdout, for one user.

    It joins the labrack at --url, or the one that is using the data folder. If there is neither, it
    starts its own.

    Args:
        folders: DIR or NAME=DIR, which you may read as /lab/NAME. Repeat it for more.
    """
    async with AsyncExitStack() as stack:
        if not gateway.url and not running_url((settings := gateway.settings()).data_dir):
            settings = with_own_folders(settings, folders)
            url = await stack.enter_async_context(private_lab(settings, gateway.config))
            gateway = replace(gateway, url=url, token=owner_token(settings.data_dir))
        elif folders:
            raise InvalidInput(
                "--folder cannot be added to a labrack that is already running, as one is at "
                f"{gateway.url or running_url(settings.data_dir)}.",
                "Give the folder to that one. Or start your own: give another --data-dir, and "
                "neither --url nor LABRACK_URL.",
            )
        new_transport = await stack.enter_async_context(gateway.mcp_transports())
        from_client, to_client = await stack.enter_async_context(stdio_server())
        async with to_client:
            bridge = StdioBridge(from_client, to_client)
            while not bridge.client_left:
                async with new_transport(keep_open_on_network_error=True) as streams:
                    await bridge.relay(*streams)


class StdioBridge:
    """Passes messages unchanged, adding the headers that HTTP wants beside them.

    A client on stdio cannot know that its HTTP session has ended, as it does when the gateway
    restarts. So the bridge repeats the client's handshake, and the request that found out.
    """

    def __init__(self, from_client: Any, to_client: Any) -> None:
        self.client_left = False
        self._from_client, self._to_client = from_client, to_client
        self._legacy_version: str | None = None
        self._handshake: list[Any] = []
        self._unanswered: dict[object, JSONRPCRequest] = {}
        self._header_maps: dict[str, dict[tuple[str, ...], str]] = {}

    async def relay(self, from_gateway: Any, to_gateway: Any) -> None:
        """Return when the client leaves, or the gateway has forgotten the session."""
        for message in self._handshake:
            await to_gateway.send(self._with_headers(message))
            if isinstance(message, JSONRPCRequest):
                await from_gateway.receive()
        for request in list(self._unanswered.values()):
            await to_gateway.send(self._with_headers(request))
        async with anyio.create_task_group() as tasks:

            async def upward() -> None:
                async for item in self._from_client:
                    if isinstance(item, SessionMessage):
                        self._note_sent(item.message)
                        await to_gateway.send(self._with_headers(item.message))
                self.client_left = True
                tasks.cancel_scope.cancel()

            tasks.start_soon(upward)
            async for item in from_gateway:
                if isinstance(item, SessionMessage):
                    if getattr(item.metadata, "error_type", None) is SessionNotFoundError:
                        break
                    self._note_received(item.message)
                    await self._to_client.send(SessionMessage(item.message))
            tasks.cancel_scope.cancel()

    def _note_sent(self, message: Any) -> None:
        if getattr(message, "method", None) in ("initialize", "notifications/initialized"):
            self._handshake.append(message)
        if isinstance(message, JSONRPCRequest):
            self._unanswered[message.id] = message
        elif getattr(message, "method", None) == "notifications/cancelled":
            self._unanswered.pop((message.params or {}).get("requestId"), None)

    def _note_received(self, message: Any) -> None:
        if not isinstance(message, JSONRPCResponse | JSONRPCError):
            return
        request = self._unanswered.pop(message.id, None)
        if request and isinstance(message, JSONRPCResponse):
            if request.method == "initialize":
                self._legacy_version = message.result["protocolVersion"]
            elif request.method == "tools/list":
                for tool in message.result["tools"]:
                    self._header_maps[tool["name"]] = inbound.x_mcp_header_map(tool["inputSchema"])

    def _with_headers(self, message: Any) -> SessionMessage:
        params = getattr(message, "params", None) or {}
        modern = (params.get("_meta") or {}).get(PROTOCOL_VERSION_META_KEY)
        version = modern or self._legacy_version
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: str(version)} if version else {}
        if modern:
            headers[inbound.MCP_METHOD_HEADER] = message.method
            name = params.get(inbound.NAME_BEARING_METHODS.get(message.method))
            if isinstance(name, str):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
                mirrored = self._header_maps.get(name, {})
                headers |= inbound.mcp_param_headers(mirrored, params.get("arguments") or {})
        return SessionMessage(message, ClientMessageMetadata(headers=headers))
