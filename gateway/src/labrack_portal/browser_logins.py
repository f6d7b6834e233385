"""The cookie that keeps a browser logged in, and the id that binds a page to one login."""

import hashlib

from starlette.requests import HTTPConnection

from labrack_gateway.auth.opaque_tokens import OpaqueTokens
from labrack_gateway.principal import Principal
from labrack_gateway.routes.guard import origin_of
from labrack_gateway.services import GatewayServices
from labrack_shared.errors import Forbidden, Unauthenticated

COOKIE = "labrack_login"
DRAWN_FOR = "login"
"""The query parameter in which a page gives the `login_id` that it was drawn for."""


def login_id(request: HTTPConnection) -> str:
    """Names the browser's login, if it has one, without being a credential."""
    cookie = request.cookies.get(COOKIE)
    return hashlib.sha256(f"page {cookie}".encode()).hexdigest()[:24] if cookie else ""


class BrowserLogins(OpaqueTokens):
    def __init__(self, gateway: GatewayServices) -> None:
        super().__init__(gateway.vault, "browser")
        self.own_origin = origin_of(gateway.public_url)
        self._authenticator = gateway.authenticator

    async def identify(self, request: HTTPConnection) -> Principal | None:
        cookie, drawn_for = request.cookies.get(COOKIE, ""), request.query_params.get(DRAWN_FOR)
        if not cookie and drawn_for is None:
            return None
        # A browser sends its cookie for whichever page asks, so changes must come from ours.
        is_safe = request.scope["method"] in ("GET", "HEAD")
        if request.headers.get("origin", is_safe and self.own_origin) != self.own_origin:
            raise Forbidden("A browser login serves only labrack's own pages.", "Use a token.")
        if (principal := await self.find(cookie)) is None:
            raise Unauthenticated("Your login has ended.", "Log in again.")
        self._authenticator.refuse_if_revoked(principal)
        # All tabs share the cookie, so one left open would act for whoever has logged in since.
        if drawn_for != login_id(request) and (drawn_for is not None or not is_safe):
            raise Forbidden(
                "This page is from an earlier login, and this browser is now logged in as "
                f"{principal.caller.name}. Nothing was changed.",
                "Open the page again.",
            )
        return principal
