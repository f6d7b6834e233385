"""A user of a running gateway: a real MCP client, and a plain HTTP one as `http`."""

from contextlib import ExitStack
from typing import Any
from urllib.parse import quote

import httpx2
from anyio.from_thread import BlockingPortal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult, Tool

from labrack_shared.testing.harness import ToolUser


class GatewayUser(ToolUser):
    def __init__(
        self,
        url: str,
        headers: dict[str, str],
        portal: BlockingPortal,
        stack: ExitStack,
        **options: Any,
    ) -> None:
        """`stack` closes the clients, and `options` are those of the MCP client."""
        # Plain HTTP on loopback: loading the CA certificates would only cost time.
        common: dict[str, Any] = {
            "base_url": url,
            "headers": headers,
            "timeout": 120,
            "verify": False,
        }
        self.portal, wrap = portal, portal.wrap_async_context_manager
        self.http = stack.enter_context(httpx2.Client(**common))
        transport = streamable_http_client(
            f"{url}/mcp",
            http_client=stack.enter_context(wrap(httpx2.AsyncClient(**common))),
            keep_open_on_network_error=True,
        )
        self.client = stack.enter_context(wrap(Client(transport, cache=None, **options)))

    def raw(self, tool: str, /, **arguments: Any) -> CallToolResult:
        result: CallToolResult = self.portal.call(self.client.call_tool, tool, arguments)
        return result

    def tools(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.portal.call(self.client.list_tools).tools}

    def put(self, path: str, content: bytes | str) -> httpx2.Response:
        return self.http.put(f"/v1/files/{quote(path)}", content=content).raise_for_status()

    def get(self, path: str) -> bytes:
        return self.http.get(f"/v1/files/{quote(path)}").raise_for_status().content
