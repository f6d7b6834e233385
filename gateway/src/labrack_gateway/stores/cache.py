"""The part of the store that every replica keeps in memory, so that no call waits for it."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Callable

from labrack_gateway.stores import Store
from labrack_shared.errors import Unavailable

log = logging.getLogger(__name__)

PREFIX = "mirrored/"
REVISION = "revision"
POLL_SECONDS = 0.5
# A full read finds values that expired, and changes whose writer died before its new revision.
FULL_READ_SECONDS = 30


class StoreCache:
    """While the store is down, the last values read stay in force."""

    def __init__(self, store: Store) -> None:
        self.values: dict[str, str] = {}
        self.loaded = asyncio.Event()
        self.observers: list[Callable[[], None]] = []
        self.problem: Unavailable | None = None
        self._store = store
        self._revision: str | None = None
        self._read_at = -math.inf
        self._reading = asyncio.Lock()

    def section(self, name: str) -> dict[str, str]:
        """The values under `name/`, by the rest of their keys."""
        head = f"{name}/"
        return {k.removeprefix(head): v for k, v in self.values.items() if k.startswith(head)}

    async def put(self, key: str, value: str | None, ttl: float | None = None) -> None:
        await self._store.put(PREFIX + key, value, ttl)
        await self._publish()

    async def compare_and_set(self, key: str, expected: str | None, value: str) -> bool:
        if is_set := await self._store.compare_and_set(PREFIX + key, expected, value):
            await self._publish()
        return is_set

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.poll()

    async def poll(self) -> None:
        try:
            is_old = time.monotonic() > self._read_at + FULL_READ_SECONDS
            if is_old or self.problem or await self._store.get(REVISION) != self._revision:
                await self._read()
        except Unavailable as error:
            if not self.problem:
                log.error(error.message)
            self.problem = error

    async def _publish(self) -> None:
        await self._store.put(REVISION, secrets.token_hex(8))
        await self._read()

    async def _read(self) -> None:
        async with self._reading:
            revision = await self._store.get(REVISION)
            stored = await self._store.items(PREFIX)
            self._revision, self._read_at, self.problem = revision, time.monotonic(), None
            values = {key.removeprefix(PREFIX): value for key, value in stored.items()}
            if values != self.values:
                self.values = values
                for observe in self.observers:
                    observe()
            self.loaded.set()
