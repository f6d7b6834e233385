"""What every request passes first: its origin, its size and its login. Closed by default."""

import re
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from labrack_gateway.extension import Extension
from labrack_gateway.principal import Principal
from labrack_gateway.routes.bodies import Bodies
from labrack_gateway.routes.errors import error_response
from labrack_gateway.routes.paths import MCP
from labrack_gateway.services import GatewayServices
from labrack_shared.errors import Forbidden, InvalidInput, Unauthenticated
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.protocol import code_runs

OPEN_PATHS = ("/healthz", "/readyz")
# The routes for running code check a credential of their own.
OPEN_PREFIXES = ("/.well-known/", f"{code_runs.ROUTE}/")
CONTROL_CHARACTER = re.compile("[\x00-\x1f]")
LOOPBACK = ("localhost", "127.0.0.1", "::1")


McpApp = Callable[[bytes, Scope, Receive, Send], Awaitable[None]]
"""Takes the request's whole body first."""


class RequestGuard:
    def __init__(
        self, app: ASGIApp, mcp: McpApp, gateway: GatewayServices, extension: Extension
    ) -> None:
        self._mcp, self._routes, self._authenticator = mcp, app, gateway.authenticator
        self._public_url = public_url = gateway.public_url
        self._origins = set(map(origin_of, [public_url, *gateway.settings.login.allowed_origins]))
        self._is_local = urlsplit(public_url).hostname in LOOPBACK
        self._extension, self._pacing = extension, gateway.pacing
        self._bodies = Bodies(gateway.pacing)
        self._open_paths = (*OPEN_PATHS, *extension.open_paths)
        self._open_prefixes = (*OPEN_PREFIXES, *extension.open_prefixes)
        self._worker_prefixes = (MCP, *extension.worker_prefixes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._routes(scope, receive, send)
            return
        request, path = HTTPConnection(scope), scope["path"]
        current_caller.set(None)  # A task may inherit it from its connection's last request.
        try:
            self._check(request, path)
            if not (path in self._open_paths or path.startswith(self._open_prefixes)):
                user = request.state.principal = await self._identify(request, path)
                current_caller.set(user.caller)  # Whose threads do the request's work.
                await self._extension.admit(user)
            body = await self._bodies.read(request, receive) if path in (MCP, f"{MCP}/") else None
        except Exception as error:  # noqa: BLE001 - this is the edge
            response = error_response(request, error, self._public_url, self._extension)
            await response(scope, receive, send)
            return
        if body is not None:
            # Not through the router, whose layers every call would pay for.
            await self._mcp(body, scope, receive, send)
        elif path.startswith(tuple(self._extension.streamed_prefixes)):
            await self._routes(scope, receive, send)
        else:
            await self._routes(scope, self._bodies.when_asked(request, receive), send)

    def _check(self, request: HTTPConnection, path: str) -> None:
        if CONTROL_CHARACTER.search(path):
            raise InvalidInput("The path holds a control character.")
        if "\N{REPLACEMENT CHARACTER}" in path:
            raise InvalidInput("The path is not UTF-8.", "Percent-encode its UTF-8 bytes.")
        origin = request.headers.get("origin")
        if origin is None or origin in self._origins:
            return
        # A page on this machine may send a token to a gateway on this machine, but never a form.
        has_token = "authorization" in request.headers
        if not (self._is_local and has_token and _host_of(origin) in LOOPBACK):
            raise Forbidden(
                f"Only pages of {self._public_url} may call this gateway.",
                "Use that address. A web application needs its origin in login.allowed_origins.",
            )

    async def _identify(self, request: HTTPConnection, path: str) -> Principal:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            principal = await self._authenticator.by_token(token.strip())
            if principal.is_worker and not path.startswith(self._worker_prefixes):
                raise Forbidden("A worker token is for tools and files.", "Use your own token.")
            self._pacing.note_request(principal.caller.user_id)
            return principal
        if not path.startswith(MCP) and (user := await self._extension.identify(request)):
            return user
        raise Unauthenticated("This needs a login.", "Send `Authorization: Bearer <token>`.")


def origin_of(url: str) -> str:
    """As a browser spells it in `Origin`."""
    parts = urlsplit(url.lower())
    default_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"


def _host_of(origin: str) -> str | None:
    try:
        return urlsplit(origin).hostname
    except ValueError:
        return None
