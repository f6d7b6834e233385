"""Any error as a response of one shape."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import JSONResponse, Response

from labrack_gateway.extension import Extension
from labrack_gateway.routes.paths import MCP, RESOURCE_METADATA
from labrack_gateway.routes.validation import invalid
from labrack_shared.errors import (
    Cancelled,
    InvalidInput,
    LabrackError,
    LimitExceeded,
    NotFound,
    Unauthenticated,
    explain,
)


def error_response(
    request: HTTPConnection, cause: Exception, public_url: str, extension: Extension
) -> Response:
    """A page for a browser, and JSON for anything else."""
    error, headers = _translate(cause), {}
    if isinstance(error, Unauthenticated):
        challenge = [f'resource_metadata="{public_url}{RESOURCE_METADATA}{MCP}"']
        if "authorization" in request.headers:
            challenge.insert(0, 'error="invalid_token"')
        headers["www-authenticate"] = f"Bearer {', '.join(challenge)}"
    if "text/html" in request.headers.get("accept", "") and request.scope["path"] != MCP:
        response = extension.error_page(request, error, headers)
    else:
        response = JSONResponse(error.as_json(), error.status, headers)
    if isinstance(cause, HTTPException):
        response.status_code = cause.status_code
        response.headers.update(cause.headers or {})
    return response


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
