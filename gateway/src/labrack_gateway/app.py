"""The gateway as an ASGI application: the guard, then `/mcp` or the routes."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from labrack_gateway.endpoint.http import McpRoute
from labrack_gateway.extension import Extension
from labrack_gateway.routes import connections, health, runs
from labrack_gateway.routes.errors import error_response
from labrack_gateway.routes.guard import RequestGuard, origin_of
from labrack_gateway.routes.models import Failure
from labrack_gateway.services import GatewayServices
from labrack_shared.errors import LabrackError
from labrack_shared.version import VERSION

READY_POLL_SECONDS = 0.02
EXPECTED_ERRORS = (LabrackError, HTTPException, RequestValidationError, ClientDisconnect, OSError)


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        bearer = {"type": "http", "scheme": "bearer"}
        document["components"]["securitySchemes"] = {"bearer": bearer}
        return document | {"security": [{"bearer": []}]}


class Gateway:
    def __init__(self, services: GatewayServices, extension: Extension) -> None:
        self.services, self._extension = services, extension
        self._mcp = McpRoute(services, extension)
        self.app = Api(
            title="labrack",
            version=VERSION,
            lifespan=self._running,
            # These pages would load scripts from elsewhere.
            docs_url=None,
            redoc_url=None,
            redirect_slashes=False,
            # Its spans and logs would hold paths, and a link's path is a secret.
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
            responses={"default": {"model": Failure, "description": "An error."}},
            generate_unique_id_function=lambda route: route.name,
            exception_handlers=dict.fromkeys((*EXPECTED_ERRORS, Exception), self._refuse),
        )
        self.app.state.services = services
        for module in (health, connections, runs):
            self.app.include_router(module.router)
        extension.add_routes(self.app)
        self.app.add_middleware(RequestGuard, mcp=self._mcp, gateway=services, extension=extension)
        if origins := services.settings.login.allowed_origins:
            self.app.add_middleware(
                CORSMiddleware,
                allow_origins=[origin_of(origin) for origin in origins],
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=["mcp-session-id", "www-authenticate"],
            )

    async def wait_ready(self, without: Collection[str] = ()) -> None:
        """Return once the store is read, and the built-in servers but `without` are listed."""
        while set(self.services.waiting_for()).difference(without):
            await asyncio.sleep(READY_POLL_SECONDS)

    async def _refuse(self, request: Request, error: Exception) -> Response:
        return error_response(request, error, self.services.public_url, self._extension)

    @asynccontextmanager
    async def _running(self, _: FastAPI) -> AsyncIterator[None]:
        async with self.services.running(), self._mcp.sessions.run():
            self.services.background.start(self._extension.run())
            yield
