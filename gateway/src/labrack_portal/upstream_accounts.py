"""Users' accounts at `oauth` upstreams: which they have, and ending them there as well as here."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from mcp.client import oauth
from pydantic import ValidationError

from labrack_gateway.principal import Principal
from labrack_gateway.services import GatewayServices
from labrack_gateway.upstreams.oauth import OAuthCredentials, translate_errors
from labrack_shared.formatting import timestamp

REVOKE_SECONDS = 10
UNREVOKED = "unrevoked"
UNREVOKED_SECONDS = 90 * 24 * 3600


class UpstreamAccounts:
    def __init__(self, gateway: GatewayServices) -> None:
        self._gateway, self._vault = gateway, gateway.vault

    def offered(self, user: Principal) -> dict[str, OAuthCredentials]:
        """The `oauth` upstreams that the user may use."""
        registry, acl, found = self._gateway.registry, self._gateway.catalog.acl, {}
        for name, registration in registry.registrations.items():
            if registration.type != "stdio" and registration.auth.mode == "oauth":
                stem = registry.source(name).stem
                if acl.may_reach(user, name, stem + name if registration.is_one_tool else stem):
                    found[name] = self._gateway.factory.account(registration)
        return found

    async def held(
        self, *, server: str | None = None, user_id: str | None = None
    ) -> list[oauth.StoredTokens]:
        """The tokens in the store, whatever has become of their registration and its rules."""
        owner = oauth.StoreKey.user_prefix(user_id) if user_id else "/"
        found = []
        for key in await self._vault.keys(f"oauth/{server}/" if server else "oauth/"):
            if f"{owner}tokens/" in key:
                with suppress(ValidationError):
                    found.append(oauth.StoredTokens.model_validate_json(await self._get(key)))
        return [stored for stored in found if stored.tokens]

    async def disconnect(self, held: Sequence[oauth.StoredTokens]) -> list[bool]:
        """Delete these tokens. For each, whether its service has revoked it."""
        revoked = await asyncio.gather(*(self._end(stored.context) for stored in held))
        for stored, is_revoked in zip(held, revoked, strict=True):
            if not is_revoked:
                key = f"{UNREVOKED}/{stored.context.user_id}/{stored.context.account}"
                await self._vault.put(key, timestamp(), UNREVOKED_SECONDS)
        return revoked

    async def unrevoked(self, user_id: str) -> dict[str, str]:
        """The services at which a token that labrack has deleted still lives, and since when."""
        prefix = f"{UNREVOKED}/{user_id}/"
        keys = await self._vault.keys(prefix)
        return {key.removeprefix(prefix): await self._get(key) for key in keys}

    async def dismiss(self, user_id: str, server: str) -> None:
        await self._vault.put(f"{UNREVOKED}/{user_id}/{server}", None)

    async def forget_server(self, server: str) -> int:
        """End everybody's account there. The number of tokens that it has not revoked."""
        revoked = await self.disconnect(await self.held(server=server))
        await self._vault.forget(f"oauth/{server}/")
        return revoked.count(False)

    async def forget_user(self, user_id: str) -> None:
        await self.disconnect(await self.held(user_id=user_id))
        await self._vault.forget(f"{UNREVOKED}/{user_id}/")

    async def _get(self, key: str) -> str:
        return await self._vault.get(key) or ""

    async def _end(self, whose: oauth.AuthContext) -> bool:
        app = self._gateway.factory.accounts.app
        auth = app.auth(whose.server_url, user_id=whose.user_id, account=whose.account)
        with translate_errors(str(whose.account)):
            with suppress(TimeoutError):
                async with asyncio.timeout(REVOKE_SECONDS):
                    return await auth.delete_tokens()
            return await auth.delete_tokens(revoke=False)
