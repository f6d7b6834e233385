"""The gateway as an ASGI application."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.middleware.cors import CORSMiddleware

from labrack_gateway.endpoint.http import McpRoute
from labrack_gateway.endpoint.server import McpEndpoint
from labrack_gateway.extension import Extension
from labrack_gateway.routes.api import build_api
from labrack_gateway.routes.guard import RequestGuard, origin_of
from labrack_gateway.services import GatewayServices

READY_POLL_SECONDS = 0.02


class Gateway:
    def __init__(self, services: GatewayServices, extension: Extension) -> None:
        self.services, self._extension = services, extension
        self._mcp = McpRoute(
            McpEndpoint(services.catalog, services.relay, services.background), services.catalog
        )
        self.app = build_api(services, extension, lambda _: self._running())
        self.app.add_middleware(RequestGuard, mcp=self._mcp, gateway=services, extension=extension)
        if origins := services.settings.login.allowed_origins:
            self.app.add_middleware(
                CORSMiddleware,
                allow_origins=[origin_of(origin) for origin in origins],
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=["mcp-session-id", "www-authenticate"],
            )

    async def wait_ready(self) -> None:
        """Return once the store has been read and the built-in servers' tools are listed."""
        while self.services.waiting_for():
            await asyncio.sleep(READY_POLL_SECONDS)

    @asynccontextmanager
    async def _running(self) -> AsyncIterator[None]:
        async with self.services.running(), self._mcp.sessions.run():
            self.services.background.start(self._extension.run())
            yield
