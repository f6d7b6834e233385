"""The credentials that HTTP upstreams are sent. No header of the caller's is ever forwarded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlencode

import aiohttp
from cachetools import LRUCache, TTLCache

from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import CredentialsRefused
from labrack_gateway.upstreams.network import HttpPool
from labrack_shared.errors import Forbidden
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.protocol.assertions import LIFETIME_SECONDS, Assertion, AssertionSigner

GATEWAY = Principal(Caller(f"{LOCAL_ISSUER}-gateway", "discovery"))


class Credentials:
    """Mode `none`: no token is sent."""

    advice = "The administrator must check its auth.mode or its API key."

    async def token(self, principal: Principal | None) -> str | None:
        return None

    async def renew(
        self, principal: Principal | None, token: str | None, refusal: aiohttp.ClientResponse
    ) -> str | None:
        """Another token to try after a 401 or a 403, if there is one."""
        return None


class Passthrough(Credentials):
    advice = "It was shown your own token. Log in again, or ask its owner for access."

    async def token(self, principal: Principal | None) -> str | None:
        if principal is None or principal.bearer is None:
            raise Forbidden(
                "This tool needs your own bearer token, and this login has none.",
                "Connect to the gateway's URL with a token.",
            )
        return principal.bearer


class SignedAssertion(Credentials):
    """For built-in servers: who is calling and in which session, signed by the gateway."""

    advice = "The administrator must check that it shares the gateway's trust/ folder."

    def __init__(self, signer: AssertionSigner, server: str, public_url: str | None) -> None:
        self._signer, self._server, self._public_url = signer, server, public_url
        self._signed: TTLCache[Assertion, str] = TTLCache(1024, LIFETIME_SECONDS / 6)

    async def token(self, principal: Principal | None) -> str:
        user = principal or GATEWAY
        assertion = Assertion(user.caller, self._public_url, user.terms)
        if (token := self._signed.get(assertion)) is None:
            token = self._signed[assertion] = self._signer.sign(self._server, assertion)
        return token


class SentTokens:
    """The latest tokens that an upstream was sent for each user. It may quote them."""

    def __init__(self) -> None:
        self._of_user: LRUCache[str, LRUCache[str, None]] = LRUCache(10_000)

    def add(self, principal: Principal, token: str) -> None:
        self._of_user.setdefault(principal.caller.user_id, LRUCache(8))[token] = None

    def of(self, principal: Principal | None) -> list[str]:
        return list(self._of_user.get(principal.caller.user_id, ())) if principal else []


@dataclass(frozen=True)
class UpstreamHttp:
    """Sends HTTP requests to one upstream, with its API key and the caller's credentials."""

    name: str
    pool: HttpPool
    credentials: Credentials
    headers: Mapping[str, str]
    query: Mapping[str, str]
    """Sent with every request, like `headers`. Either may hold an API key."""
    sent_tokens: SentTokens | None = None
    jar: aiohttp.CookieJar | None = None

    def with_new_jar(self) -> "UpstreamHttp":
        """For one user's connection, which a balancer may pin to one replica by a cookie."""
        return replace(self, jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False))

    async def request(
        self,
        method: str,
        url: str,
        principal: Principal | None,
        headers: Mapping[str, str],
        body: bytes | aiohttp.Payload | None = None,
    ) -> aiohttp.ClientResponse:
        """The response. A refused token is renewed once, and a 401 after that is raised."""
        if self.query:
            url += ("&" if "?" in url else "?") + urlencode(self.query)

        async def send(token: str | None) -> aiohttp.ClientResponse:
            if token and principal and self.sent_tokens:
                self.sent_tokens.add(principal, token)
            bearer = {"authorization": f"Bearer {token}"} if token else {}
            sent = {**headers, **self.headers, **bearer}
            return await self.pool.request(method, url, sent, body, jar=self.jar)

        response = await send(token := await self.credentials.token(principal))
        if response.status in (401, 403):
            try:
                token = await self.credentials.renew(principal, token, response)
            except BaseException:
                response.release()
                raise
            if token:
                response.release()
                response = await send(token)
        if response.status == 401:
            response.release()
            raise self.refusal(response.status)
        return response

    def refusal(self, status: int) -> Forbidden:
        message = f"{self.name} refused the gateway's credentials (HTTP {status})."
        return CredentialsRefused(message, self.credentials.advice)
