"""The routes as one application, with one shape for every error and an OpenAPI document."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Lifespan

from labrack_gateway.extension import Extension
from labrack_gateway.routes import admin, audit, connections, health, runs, warm
from labrack_gateway.routes.errors import error_response
from labrack_gateway.routes.models import Failure
from labrack_gateway.services import GatewayServices
from labrack_shared.errors import (
    LabrackError,
)
from labrack_shared.version import VERSION

ROUTES = (health, warm, connections, admin, audit, runs)


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        bearer = {"type": "http", "scheme": "bearer"}
        document["components"]["securitySchemes"] = {"bearer": bearer}
        return document | {"security": [{"bearer": []}]}


def build_api(
    services: GatewayServices, extension: Extension, lifespan: Lifespan[FastAPI]
) -> FastAPI:
    api = Api(
        title="labrack",
        version=VERSION,
        lifespan=lifespan,
        # These pages would load scripts from elsewhere.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # Its spans and logs would hold paths, and a link's path is a secret.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        responses={"default": {"model": Failure, "description": "An error."}},
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.services = services
    for module in ROUTES:
        api.include_router(module.router)
    extension.add_routes(api)

    async def refuse(request: Request, error: Exception) -> Response:
        return error_response(request, error, services.public_url, extension)

    handled = (LabrackError, HTTPException, RequestValidationError, ClientDisconnect, OSError)
    for kind in (*handled, Exception):
        api.add_exception_handler(kind, refuse)
    return api
