"""`/mcp`: Streamable HTTP, with the sessions that MCP before 2026-07-28 needs."""

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http import StreamableHTTPServerTransport
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send

from labrack_gateway.endpoint.direct_calls import answer_directly
from labrack_gateway.endpoint.server import McpEndpoint, current_request
from labrack_gateway.extension import Extension
from labrack_gateway.principal import Principal
from labrack_gateway.services import GatewayServices
from labrack_shared.protocol.call_replies import replaying

SESSIONS_PER_USER = 250


class PerUserSessionLimit(StreamableHTTPSessionManager):
    """The SDK has one limit for everybody, which one client that never closes could use up."""

    async def _serve_opening_request(
        self, transport: StreamableHTTPServerTransport, scope: Scope, receive: Receive, send: Send
    ) -> None:
        user = scope["state"]["principal"].caller.user_id
        own = [key for key, owner in self._session_owners.items() if owner["subject"] == user]
        # The client of a session that has ended is told so, and opens another.
        for key in own[:-SESSIONS_PER_USER]:
            if oldest := self._server_instances.get(key):
                await self._discard_session(key, oldest)
        await super()._serve_opening_request(transport, scope, receive, send)


class McpRoute:
    def __init__(self, gateway: GatewayServices, extension: Extension) -> None:
        self.sessions = PerUserSessionLimit(McpEndpoint(gateway, extension), max_sessions=None)
        self._gateway = gateway

    async def __call__(self, body: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        principal: Principal = scope["state"]["principal"]
        self._gateway.catalog.warm(principal)
        if await answer_directly(self._gateway, body, scope, receive, send):
            return
        current_request.set(HTTPConnection(scope))
        # The SDK binds a session to its opener. A worker must not share its user's sessions.
        caller = principal.caller
        holder = f"{caller.mcp_session_id} {hash(principal.tools)}" if principal.is_worker else ""
        owner = AccessToken(token="", client_id=holder, scopes=[], subject=caller.user_id)
        scope["user"] = AuthenticatedUser(owner)
        await self.sessions.handle_request(scope, replaying(body, receive), send)
