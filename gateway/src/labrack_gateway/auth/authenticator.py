"""From a bearer token to a user. Nobody is anonymous."""

import time

import jwt
from cachetools import TTLCache

from labrack_gateway.auth.local import LocalTokens, refusing_bad_tokens
from labrack_gateway.auth.oidc import IdentityProvider
from labrack_gateway.auth.opaque_tokens import OpaqueTokens
from labrack_gateway.principal import Principal
from labrack_gateway.settings import GatewaySettings
from labrack_gateway.stores.cache import StoreCache
from labrack_gateway.stores.vault import Vault
from labrack_shared.errors import InvalidInput, Unauthenticated, Unavailable
from labrack_shared.identity import LOCAL_ISSUER

VERIFIED_SECONDS = 60


class Authenticator:
    def __init__(
        self,
        settings: GatewaySettings,
        provider: IdentityProvider | None,
        store_cache: StoreCache,
        vault: Vault,
    ) -> None:
        self.provider = provider
        self._accepts_local = settings.accepts_local_tokens
        self.workers = OpaqueTokens(vault, "worker")
        self._local = LocalTokens(settings.data_dir)
        self._store_cache = store_cache
        self._verified: TTLCache[str, Principal] = TTLCache(4096, VERIFIED_SECONDS)

    async def by_token(self, token: str) -> Principal:
        principal = self._verified.get(token)
        if principal is None or principal.expires <= time.time():
            principal = self._verified[token] = await self._verify(token)
        self.refuse_if_revoked(principal)
        return principal

    def refuse_if_revoked(self, principal: Principal) -> None:
        if not self._store_cache.loaded.is_set():
            # Neither the revocations nor the ACLs are known yet.
            problem = self._store_cache.problem
            raise Unavailable(problem.message if problem else "The gateway is starting.")
        removed_at = self._store_cache.values.get(f"removed-user/{principal.caller.user_id}")
        if removed_at and (principal.logged_in or principal.issued) <= float(removed_at):
            raise Unauthenticated("This user has been removed.", "Ask the administrator.")
        if principal.is_worker:
            ended = self._store_cache.values.get(f"ended-workers/{principal.caller.mcp_session_id}")
            if ended and principal.granted <= float(ended):
                raise Unauthenticated("This worker token's session was passed to another user.")
        if principal.caller.issuer == LOCAL_ISSUER:
            revoked = self._store_cache.values
            cutoff = float(revoked.get(f"revoked-user/{principal.caller.subject}", -1))
            if principal.issued <= cutoff or f"revoked-token/{principal.token_id}" in revoked:
                raise Unauthenticated("The token has been revoked.")

    async def revoke_user(self, user: str) -> None:
        """End every local token that the user has now, and all that was granted on them."""
        await self._store_cache.put(f"revoked-user/{user}", repr(time.time()))

    async def end_all_logins(self, user_id: str) -> None:
        """End every token, login and link that the user has now, whoever issued it."""
        await self._store_cache.put(f"removed-user/{user_id}", repr(time.time()))

    async def end_workers(self, mcp_session_id: str) -> None:
        """End the worker tokens that a session's owner has for it now."""
        await self._store_cache.put(f"ended-workers/{mcp_session_id}", repr(time.time()))

    async def revoke_token(self, token: str) -> str:
        """End one local token, and return whose it was."""
        try:
            principal = self._local.verify(token)
        except Unauthenticated as error:
            raise InvalidInput(error.message, "Give a current token of `labrack token`.") from None
        # Kept for good: a worker token may outlive the token that asked for it.
        await self._store_cache.put(f"revoked-token/{principal.token_id}", principal.caller.subject)
        return principal.caller.subject

    async def _verify(self, token: str) -> Principal:
        if token.startswith(self.workers.prefix):
            if worker := await self.workers.find(token):
                return worker
            raise Unauthenticated("The worker token has expired.", "POST /v1/sessions for another.")
        with refusing_bad_tokens():
            issuer = jwt.decode(token, options={"verify_signature": False}).get("iss")
            if issuer == LOCAL_ISSUER and self._accepts_local:
                return self._local.verify(token)
            if issuer == LOCAL_ISSUER:
                raise Unauthenticated(
                    "This gateway takes no local tokens.",
                    "Log in with the lab's identity provider, or set oidc.local_tokens.",
                )
            if self.provider is None or issuer != self.provider.settings.issuer:
                raise jwt.InvalidIssuerError
        return await self.provider.verify(token)
