"""The gateway's state: registrations, ACLs, revocations, logins and users' upstream tokens."""

from typing import Protocol

from labrack_gateway.settings import GatewaySettings
from labrack_shared.workspace.layout import DataFolder


class Store(Protocol):
    """Text by key, shared by every replica. A store that is down raises `Unavailable`."""

    async def get(self, key: str) -> str | None: ...

    async def put(self, key: str, value: str | None, ttl: float | None = None) -> None:
        """None deletes. A value with a `ttl` is gone after that many seconds."""

    async def compare_and_set(
        self, key: str, expected: str | None, value: str | None, ttl: float | None = None
    ) -> bool:
        """`put`, but only if `get` would return `expected`, in one step."""

    async def items(self, prefix: str) -> dict[str, str]: ...

    async def close(self) -> None: ...


def open_store(settings: GatewaySettings) -> Store:
    if settings.redis_url:
        from labrack_gateway.stores.redis import RedisStore

        return RedisStore(settings.redis_url)
    from labrack_gateway.stores.sqlite import SqliteStore

    return SqliteStore(DataFolder(settings.data_dir).gateway_store)
