"""What every request passes first: its origin, its size and its login. Closed by default."""

from urllib.parse import quote, urlencode, urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from labrack_gateway.principal import Principal
from labrack_gateway.routes.pages import error_page
from labrack_gateway.services import GatewayServices
from labrack_shared.errors import Forbidden, InvalidInput, LabrackError, Unauthenticated, explain
from labrack_shared.formatting import format_bytes
from labrack_shared.protocol import code_runs
from labrack_shared.workspace import links

MCP = "/mcp"
FILES = "/v1/files/"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
COOKIE = "labrack_login"
OPEN_PATHS = ("/healthz", "/readyz", "/login", "/login/callback")
# Links and runs check credentials of their own.
OPEN_PREFIXES = ("/.well-known/", f"{links.ROUTE}/", f"{code_runs.ROUTE}/")
WORKER_PREFIXES = (MCP, FILES)
STREAMED_PREFIXES = (FILES, f"{links.ROUTE}/")
MAX_BODY_BYTES = 16 * 10**6
LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Edge:
    def __init__(self, app: ASGIApp, mcp: ASGIApp, gateway: GatewayServices) -> None:
        self._mcp, self._routes, self._authenticator = mcp, app, gateway.authenticator
        self._public_url = public_url = gateway.public_url
        self._own_origin = origin_of(public_url)
        self._origins = {self._own_origin, *map(origin_of, gateway.settings.login.allowed_origins)}
        self._is_local = urlsplit(public_url).hostname in LOOPBACK

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._routes(scope, receive, send)
            return
        request, path = HTTPConnection(scope), scope["path"]
        try:
            self._check(request, path)
            if not (path in OPEN_PATHS or path.startswith(OPEN_PREFIXES)):
                request.state.principal = await self._identify(request, path)
        except Exception as error:  # noqa: BLE001 - this is the edge
            await refusal(request, explain(error), self._public_url)(scope, receive, send)
            return
        if path in (MCP, f"{MCP}/"):
            # Not through the router, whose layers every call would pay for.
            await self._mcp(scope, receive, send)
        else:
            streamed = path.startswith(STREAMED_PREFIXES)
            await self._routes(scope, receive if streamed else _limited(receive), send)

    def _check(self, request: HTTPConnection, path: str) -> None:
        if any(character < " " for character in path):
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
                f"Pages of {origin[:100]!r} may not call this gateway.",
                f"Use {self._public_url}, or have that origin put in login.allowed_origins.",
            )

    async def _identify(self, request: HTTPConnection, path: str) -> Principal:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            principal = await self._authenticator.by_token(token.strip())
            if principal.is_worker and not path.startswith(WORKER_PREFIXES):
                raise Forbidden("A worker token is for tools and files.", "Use your own token.")
            return principal
        if not path.startswith(MCP) and (cookie := request.cookies.get(COOKIE)):
            # A browser sends its cookie for whichever page asks, so changes must come from ours.
            is_safe = request.scope["method"] in ("GET", "HEAD")
            if request.headers.get("origin", is_safe and self._own_origin) != self._own_origin:
                raise Forbidden("A browser login serves only labrack's own pages.", "Use a token.")
            return await self._authenticator.by_cookie(cookie)
        raise Unauthenticated(
            "This needs a login.", "Send the header `Authorization: Bearer <token>`."
        )


def refusal(request: HTTPConnection, error: LabrackError, public_url: str) -> Response:
    """An error as a page for a browser, and as JSON for anything else."""
    path, headers = request.scope["path"], {}
    is_browser = "text/html" in request.headers.get("accept", "") and path != MCP
    if isinstance(error, Unauthenticated):
        if is_browser and request.scope["method"] == "GET" and not path.startswith("/login"):
            query = request.scope["query_string"].decode("latin-1")
            back = urlencode({"next": quote(path) + (f"?{query}" if query else "")})
            return RedirectResponse(f"{public_url}/login?{back}", 303)
        challenge = [f'resource_metadata="{public_url}{RESOURCE_METADATA}{MCP}"']
        if "authorization" in request.headers:
            challenge.insert(0, 'error="invalid_token"')
        headers["www-authenticate"] = f"Bearer {', '.join(challenge)}"
    if is_browser:
        return error_page(error, headers, public_url)
    return JSONResponse(error.as_json(), error.status, headers)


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


def _limited(receive: Receive) -> Receive:
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BODY_BYTES:
            raise HTTPException(413, f"A request's body is at most {format_bytes(MAX_BODY_BYTES)}")
        return message

    return counting
