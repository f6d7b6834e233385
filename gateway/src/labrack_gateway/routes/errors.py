"""Any error as a response of one shape."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import JSONResponse, Response

from labrack_gateway.extension import Extension
from labrack_gateway.routes.paths import MCP, RESOURCE_METADATA
from labrack_gateway.routes.validation import invalid
from labrack_shared import errors
from labrack_shared.errors import InvalidInput, LabrackError


def error_response(
    request: HTTPConnection, cause: Exception, public_url: str, extension: Extension
) -> Response:
    """A page for a browser, and JSON for anything else."""
    error, headers = _translate(cause), {}
    if isinstance(error, errors.Unauthenticated):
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
    match error:
        case RequestValidationError(body=bytes()):
            return InvalidInput("The body is not JSON.", "Send `Content-Type: application/json`.")
        case RequestValidationError():
            return invalid(error.errors())
        case HTTPException(status_code=errors.NotFound.status):
            return errors.NotFound("There is no such route.", "/openapi.json lists the routes.")
        case HTTPException(status_code=errors.LimitExceeded.status):
            return errors.LimitExceeded(f"{error.detail}.")
        case HTTPException():
            return InvalidInput(f"{error.detail}.")
        case ClientDisconnect():
            message = "The request was broken off, and nothing was changed."
            return errors.Cancelled(message, "Send it again.")
    return errors.explain(error)
