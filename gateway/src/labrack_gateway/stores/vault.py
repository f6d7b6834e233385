"""Secrets in the store, encrypted with a key that stays in the gateway's data folder."""

import base64
import secrets
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from labrack_gateway.stores import Store
from labrack_shared.storage.records import key_bytes
from labrack_shared.workspace.layout import DataFolder

NONCE_BYTES = 12


class Vault:
    """A value is bound to its key. One that cannot be decrypted counts as absent."""

    def __init__(self, store: Store, data_dir: Path) -> None:
        self._store = store
        self._cipher = AESGCM(key_bytes(DataFolder(data_dir).keys, "vault"))

    async def get(self, key: str) -> str | None:
        return self.decrypt(key, await self._store.get(key))

    async def put(self, key: str, value: str | None, ttl: float | None = None) -> None:
        await self._store.put(key, self.encrypt(key, value), ttl)

    async def compare_and_set(
        self, key: str, expected: str | None, value: str | None, ttl: float | None = None
    ) -> bool:
        encrypted = await self._store.get(key)
        if self.decrypt(key, encrypted) != expected:
            return False
        return await self._store.compare_and_set(key, encrypted, self.encrypt(key, value), ttl)

    async def keys(self, prefix: str) -> list[str]:
        return list(await self._store.items(prefix))

    async def forget(self, prefix: str) -> None:
        for key in await self.keys(prefix):
            await self._store.put(key, None)

    def encrypt(self, key: str, value: str | None) -> str | None:
        if value is None:
            return None
        nonce = secrets.token_bytes(NONCE_BYTES)
        encrypted = nonce + self._cipher.encrypt(nonce, value.encode(), key.encode())
        return base64.b64encode(encrypted).decode()

    def decrypt(self, key: str, text: str | None) -> str | None:
        if text is None:
            return None
        try:
            encrypted = base64.b64decode(text)
            nonce, secret = encrypted[:NONCE_BYTES], encrypted[NONCE_BYTES:]
            return self._cipher.decrypt(nonce, secret, key.encode()).decode()
        except (InvalidTag, ValueError):
            return None
