"""Any error as a response of one shape."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi.exceptions import RequestValidationError
from mcp_types import INVALID_REQUEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import JSONResponse, Response

from labrack_gateway.extension import Extension
from labrack_gateway.routes.paths import MCP, RESOURCE_METADATA
from labrack_gateway.upstreams.registration import TYPES
from labrack_shared import errors
from labrack_shared.errors import InvalidInput, LabrackError

MAX_PROBLEMS = 10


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
    elif isinstance(error, errors.LimitExceeded) and request.scope["path"].startswith(MCP):
        # MCP clients show an error's message only in this shape.
        refusal = {"code": INVALID_REQUEST, "message": str(error), "data": error.as_json()}
        response = JSONResponse({"jsonrpc": "2.0", "id": None, "error": refusal}, error.status)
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
        case HTTPException(__cause__=LabrackError() as cause):
            return cause
        case HTTPException():
            return InvalidInput(f"{error.detail}.")
        case ClientDisconnect():
            message = "The request was broken off, and nothing was changed."
            return errors.Cancelled(message, "Send it again.")
    return errors.explain(error)


def invalid(problems: Sequence[Mapping[str, Any]]) -> InvalidInput:
    """What is wrong with a body or a form, in words."""
    return InvalidInput(" ".join(map(_describe, problems[:MAX_PROBLEMS])))


def _describe(problem: Mapping[str, Any]) -> str:
    """Without the value, which may be a secret that was put in the wrong place."""
    if problem["type"] == "json_invalid":
        return f"The body is not valid JSON: {problem['ctx']['error']}."
    place, *keys = problem["loc"]
    if keys[1:] and keys[0] in TYPES:
        del keys[0]  # The kind of registration, which is no key of it.
    name = ".".join(map(str, keys or [place]))[:100]
    if problem["type"] == "extra_forbidden":
        return f"Unknown key {name}."
    return f"{name}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}."
