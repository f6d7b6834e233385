"""Mode `oauth`: each user connects an account of their own, and the gateway keeps its tokens."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import aiohttp
import httpx2
from mcp.client import oauth

from labrack_gateway.principal import Principal
from labrack_gateway.stores.vault import Vault
from labrack_gateway.upstreams.base import AuthorizationRequired
from labrack_gateway.upstreams.credentials import Credentials
from labrack_gateway.upstreams.network import HttpPool
from labrack_shared.errors import Forbidden, InvalidInput, LabrackError, Unavailable

CALLBACK = "/oauth/{issuer_hash}/callback"
CHALLENGE_SECONDS = 24 * 3600


@dataclass
class OAuthAccounts:
    """Users' accounts at all upstreams. The MCP SDK does the discovery, login and refreshing."""

    vault: Vault
    pool: HttpPool
    public_url: str

    @cached_property
    def app(self) -> oauth.OAuthApp:
        client = partial(httpx2.AsyncClient, transport=GuardedTransport(self.pool), trust_env=False)
        store, url = TokenStore(self.vault), self.public_url + CALLBACK
        return oauth.OAuthApp("labrack", store=store, redirect_uri=url, http_client_factory=client)

    async def finish(self, callback_url: str, user_id: str, browser: str) -> str:
        """Store the tokens that a callback brings, and return their upstream's name."""
        with translate_errors("The service"):
            result = await self.app.finish_authorization(
                callback_url, user_id=user_id, session_id=browser
            )
        return str(result.account)


class OAuthCredentials(Credentials):
    """Each user's tokens for one upstream."""

    advice = "Disconnect your account there, and connect it again."

    def __init__(self, accounts: OAuthAccounts, name: str, url: str) -> None:
        self._accounts, self._name, self.url = accounts, name, url

    def link(self, user_id: str) -> str:
        """Where a user connects their account. It is no secret: only that user can follow it."""
        return f"{self._accounts.public_url}/connect/{self._name}?user={user_id}"

    async def token(self, principal: Principal | None) -> str | None:
        if principal is None:
            return None
        auth = self._auth(principal.caller.user_id)
        with self._asking_to_connect(auth):
            try:
                return await auth.get_access_token()
            except oauth.AuthorizationRequiredError:
                if await auth.get_tokens():
                    raise
                return None  # Send it without a token: the upstream may not need one.

    async def renew(
        self, principal: Principal | None, token: str | None, refusal: aiohttp.ClientResponse
    ) -> str | None:
        response = httpx2.Response(refusal.status, headers=list(refusal.raw_headers))
        challenge = oauth.Challenge.from_response(response, self.url)
        if principal is None or challenge is None:
            return None
        auth = self._auth(principal.caller.user_id)
        with self._asking_to_connect(auth, first=token is None):
            try:
                return await auth.get_access_token(rejected_token=token, challenge=challenge)
            except oauth.AuthorizationRequiredError:
                # Stored for whichever replica serves the link: it names the metadata and scopes.
                key = self._challenge_key(auth.user_id)
                await self._accounts.vault.put(key, challenge.model_dump_json(), CHALLENGE_SECONDS)
                raise

    async def begin(self, user_id: str, browser: str) -> str:
        """Where to send the user's browser."""
        stored = await self._accounts.vault.get(self._challenge_key(user_id))
        challenge = oauth.Challenge.model_validate_json(stored) if stored else None
        if challenge and challenge.server_url != self.url:
            challenge = None
        with translate_errors(self._name):
            request = await self._auth(user_id).start_authorization(challenge, session_id=browser)
        return request.url

    def _auth(self, user_id: str) -> oauth.UserAuth:
        return self._accounts.app.auth(self.url, user_id=user_id, account=self._name)

    def _challenge_key(self, user_id: str) -> str:
        return f"oauth/{self._name}/challenge/{user_id}"

    @contextmanager
    def _asking_to_connect(self, auth: oauth.UserAuth, *, first: bool = False) -> Iterator[None]:
        with translate_errors(self._name):
            try:
                yield
            except oauth.AuthorizationRequiredError as error:
                if first:
                    cause, verb = f"{self._name} needs your own account there.", "connect it"
                elif error.reason == "insufficient_scope":
                    cause, verb = f"{self._name} needs more permission from you.", "grant it"
                else:
                    cause, verb = f"Your connection to {self._name} has expired.", "reconnect"
                link = self.link(auth.user_id)
                raise AuthorizationRequired(
                    cause,
                    f"Open {link} in your browser to {verb}, then try again.",
                    details={"connect_url": link},
                ) from None


class TokenStore:
    """Keeps the SDK's tokens in the vault, under their upstream's name."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault

    async def get(self, key: oauth.StoreKey, /) -> str | None:
        return await self._vault.get(_vault_key(key))

    async def compare_and_set(
        self, key: oauth.StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self._vault.compare_and_set(_vault_key(key), expected, value, ttl)


class GuardedTransport(httpx2.AsyncBaseTransport):
    """Sends the SDK's requests through the outbound guard, as an upstream chose their URLs."""

    def __init__(self, pool: HttpPool) -> None:
        self._pool = pool

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = await request.aread() or None
        try:
            response = await self._pool.request(
                request.method, str(request.url), dict(request.headers), body, follow=False
            )
        except aiohttp.ClientError as error:
            raise httpx2.ConnectError(type(error).__name__) from None
        except LabrackError as error:
            is_outage = isinstance(error, Unavailable)
            kind = oauth.OAuthUnavailableError if is_outage else oauth.OAuthError
            raise kind(error.message.rstrip(".")) from None
        headers = list(response.raw_headers)
        return httpx2.Response(response.status, headers=headers, stream=ResponseStream(response))


class ResponseStream(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._response.content.iter_any():
                yield chunk
        except aiohttp.ClientError as error:
            raise httpx2.ReadError(type(error).__name__) from None

    async def aclose(self) -> None:
        self._response.release()


def _vault_key(key: oauth.StoreKey) -> str:
    return f"oauth/{key.context.account if key.context else ''}/{key}"


@contextmanager
def translate_errors(name: str) -> Iterator[None]:
    try:
        yield
    except oauth.AuthorizationFailedError as error:
        is_refused = error.reason in ("wrong_user", "wrong_session", "access_denied")
        kind = Forbidden if is_refused else InvalidInput
        message = f"The account was not connected: {error}."
        raise kind(message, "Open your own link again.") from None
    except oauth.PreRegistrationRequiredError:
        raise Unavailable(
            f"{name}'s authorization server does not let clients register themselves.",
            "Its owner must allow dynamic client registration.",
        ) from None
    except oauth.OAuthError as error:
        if error.reason == "resource_mismatch":
            raise Unavailable(
                f"{name}'s OAuth metadata is for another URL than the registered one.",
                "The administrator must register that URL or, for an http tool, set “resource”.",
            ) from None
        raise Unavailable(f"{name}'s authorization failed: {error}.") from None
