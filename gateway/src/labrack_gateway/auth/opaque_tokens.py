"""Random, expiring tokens that the store maps to a user: worker tokens and login cookies."""

import hashlib
import secrets
import time
from dataclasses import replace

from pydantic import TypeAdapter

from labrack_gateway.principal import Principal
from labrack_gateway.stores.vault import Vault

STORED = TypeAdapter(Principal)


class OpaqueTokens:
    """The store holds only a secret's digest, and a secret is valid only for its own kind."""

    def __init__(self, vault: Vault, kind: str) -> None:
        self._vault = vault
        self._kind = kind
        self.prefix = f"labrack_{kind}_"

    async def issue(self, principal: Principal, seconds: float) -> str:
        secret = self.prefix + secrets.token_urlsafe(32)
        granted = replace(principal, granted=time.time(), expires=time.time() + seconds)
        await self._vault.put(self._key(secret), STORED.dump_json(granted).decode(), seconds)
        return secret

    async def find(self, secret: str) -> Principal | None:
        stored = await self._vault.get(self._key(secret))
        return STORED.validate_json(stored) if stored else None

    async def end(self, secret: str) -> None:
        await self._vault.put(self._key(secret), None)

    def _key(self, secret: str) -> str:
        return f"{self._kind}/{hashlib.sha256(secret.encode()).hexdigest()}"
