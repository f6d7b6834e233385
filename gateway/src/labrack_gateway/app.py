"""The gateway as an ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.middleware.cors import CORSMiddleware

from labrack_gateway.endpoint.http import McpRoute
from labrack_gateway.endpoint.server import Endpoint
from labrack_gateway.routes.api import build_api
from labrack_gateway.routes.edge import Edge, origin_of
from labrack_gateway.services import GatewayServices
from labrack_shared.settings import Settings

READY_POLL_SECONDS = 0.02


class Gateway:
    def __init__(self, settings: Settings) -> None:
        self.parts = parts = GatewayServices(settings)
        self._mcp = McpRoute(Endpoint(parts.catalog, parts.relay, parts.background), parts.catalog)
        self.app = build_api(parts, lambda _: self._running())
        self.app.add_middleware(Edge, mcp=self._mcp, gateway=parts)
        if origins := settings.login.allowed_origins:
            self.app.add_middleware(
                CORSMiddleware,
                allow_origins=[origin_of(origin) for origin in origins],
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=["mcp-session-id", "www-authenticate"],
            )

    async def wait_ready(self) -> None:
        """Return once the store has been read and the built-in servers' tools are listed."""
        while self.parts.awaited():
            await asyncio.sleep(READY_POLL_SECONDS)

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        async with self.parts.running(), self._mcp.sessions.run():
            yield
