"""The cookie that keeps a browser logged in."""

from starlette.requests import HTTPConnection

from labrack_gateway.auth.opaque_tokens import OpaqueTokens
from labrack_gateway.principal import Principal
from labrack_gateway.routes.guard import origin_of
from labrack_gateway.services import GatewayServices
from labrack_shared.errors import Forbidden, Unauthenticated

COOKIE = "labrack_login"


class BrowserLogins(OpaqueTokens):
    def __init__(self, gateway: GatewayServices) -> None:
        super().__init__(gateway.vault, "browser")
        self.own_origin = origin_of(gateway.public_url)
        self._authenticator = gateway.authenticator

    async def identify(self, request: HTTPConnection) -> Principal | None:
        if not (cookie := request.cookies.get(COOKIE)):
            return None
        # A browser sends its cookie for whichever page asks, so changes must come from ours.
        is_safe = request.scope["method"] in ("GET", "HEAD")
        if request.headers.get("origin", is_safe and self.own_origin) != self.own_origin:
            raise Forbidden("A browser login serves only labrack's own pages.", "Use a token.")
        if (principal := await self.find(cookie)) is None:
            raise Unauthenticated("Your login has ended.", "Log in again.")
        self._authenticator.refuse_if_revoked(principal)
        return principal
