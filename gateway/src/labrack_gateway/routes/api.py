"""The routes as one application, with one shape for every error and an OpenAPI document."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Lifespan

from labrack_gateway.routes import (
    admin,
    audit,
    connections,
    files,
    health,
    login,
    runs,
    sessions,
    users,
)
from labrack_gateway.routes.edge import refusal
from labrack_gateway.routes.shapes import Failure
from labrack_gateway.routes.validation import invalid
from labrack_gateway.services import GatewayServices
from labrack_gateway.web import routes as web
from labrack_shared.errors import (
    Cancelled,
    InvalidInput,
    LabrackError,
    LimitExceeded,
    NotFound,
    explain,
)
from labrack_shared.version import VERSION

ROUTES = (health, files, sessions, connections, login, admin, audit, users, runs, web)


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        bearer = {"type": "http", "scheme": "bearer"}
        document["components"]["securitySchemes"] = {"bearer": bearer}
        return document | {"security": [{"bearer": []}]}


def build_api(parts: GatewayServices, lifespan: Lifespan[FastAPI]) -> FastAPI:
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
    api.state.parts = parts
    for module in ROUTES:
        api.include_router(module.router)

    async def refuse(request: Request, error: Exception) -> Response:
        response = refusal(request, _translate(error), parts.public_url)
        if isinstance(error, HTTPException):
            response.status_code = error.status_code
            response.headers.update(error.headers or {})
        return response

    handled = (LabrackError, HTTPException, RequestValidationError, ClientDisconnect, OSError)
    for kind in (*handled, Exception):
        api.add_exception_handler(kind, refuse)
    return api


def _translate(error: Exception) -> LabrackError:
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return InvalidInput("The body is not JSON.", "Send `Content-Type: application/json`.")
        return invalid(error.errors())
    if isinstance(error, HTTPException):
        if error.status_code == NotFound.status:
            return NotFound("There is no such route.", "/openapi.json lists the routes.")
        kind = LimitExceeded if error.status_code == LimitExceeded.status else InvalidInput
        return kind(f"{error.detail}.")
    if isinstance(error, ClientDisconnect):
        return Cancelled("The request was broken off, and nothing was changed.", "Send it again.")
    return explain(error)
