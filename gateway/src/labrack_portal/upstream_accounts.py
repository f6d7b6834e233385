"""Users' accounts at `oauth` upstreams: which they have, and ending them there as well as here."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress

from mcp.client import oauth
from pydantic import ValidationError

from labrack_gateway.principal import Principal
from labrack_gateway.services import GatewayServices
from labrack_gateway.upstreams.oauth import OAuthCredentials, translate_errors
from labrack_shared.formatting import timestamp

WAIT_SECONDS = 2
"""How long a request waits for a service to revoke tokens. The attempt goes on after that."""
REVOKE_SECONDS = 30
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

    async def disconnect(self, held: Sequence[oauth.StoredTokens]) -> int:
        """Delete these tokens. The number of them that their service has not revoked yet."""
        notes = {}
        for whose in (stored.context for stored in held):
            key = f"{UNREVOKED}/{whose.user_id}/{whose.account}/{secrets.token_hex(4)}"
            notes[key] = whose  # Stored first, so that the user is told whatever happens next.
            await self._vault.put(key, timestamp(), UNREVOKED_SECONDS)
        start = self._gateway.background.start
        if tasks := [start(self._revoke(whose, key)) for key, whose in notes.items()]:
            await asyncio.wait(tasks, timeout=WAIT_SECONDS)
        left = [whose for key, whose in notes.items() if await self._get(key)]
        for whose in left:
            await self._delete(whose, revoke=False)
        return len(left)

    async def unrevoked(self, user_id: str) -> dict[str, str]:
        """The services at which a token that labrack has deleted still lives, and since when."""
        keys = await self._vault.keys(f"{UNREVOKED}/{user_id}/")
        return {key.split("/")[-2]: since for key in keys if (since := await self._get(key))}

    async def dismiss(self, user_id: str, server: str) -> None:
        await self._vault.forget(f"{UNREVOKED}/{user_id}/{server}/")

    async def forget_server(self, server: str) -> int:
        """End everybody's account there. The number of tokens that it has not revoked yet."""
        unrevoked = await self.disconnect(await self.held(server=server))
        await self._vault.forget(f"oauth/{server}/")
        return unrevoked

    async def forget_user(self, user_id: str) -> None:
        await self.disconnect(await self.held(user_id=user_id))
        await self._vault.forget(f"{UNREVOKED}/{user_id}/")

    async def _get(self, key: str) -> str:
        return await self._vault.get(key) or ""

    async def _revoke(self, whose: oauth.AuthContext, note: str) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(REVOKE_SECONDS):
                if await self._delete(whose, revoke=True):
                    await self._vault.put(note, None)

    async def _delete(self, whose: oauth.AuthContext, *, revoke: bool) -> bool:
        app = self._gateway.factory.accounts.app
        auth = app.auth(whose.server_url, user_id=whose.user_id, account=whose.account)
        with translate_errors(str(whose.account)):
            return await auth.delete_tokens(revoke=revoke)
