"""Large requests and results hold the event loops, so each user's are spaced while others work."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from labrack_shared.queues import FairQueue

VALUE_BYTES, KEY_BYTES = 40, 160
"""A value and a key take about as long to handle as this much text."""
SMALL_BYTES = 256_000
"""So much of any message is not counted."""
BYTES_PER_SECOND = 4 * 10**6
SHARED_SECONDS = 5
"""For this long after another user's request, one is not alone."""


class Pacing:
    def __init__(self) -> None:
        self._free_at: dict[str, float] = {}
        self._turns = FairQueue(per_user=1)
        self._latest, self._latest_at, self._other_at = "", -math.inf, -math.inf

    def note_request(self, user_id: str) -> None:
        if user_id != self._latest:
            self._latest, self._other_at = user_id, self._latest_at
        self._latest_at = time.monotonic()

    async def wait(
        self,
        user_id: str,
        size: int,
        values: int = 0,
        keys: int = 0,
        sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        """Until the user's earlier large messages are paid for. A small one never waits.

        One that is given up meanwhile costs nothing, so retries cannot run up a debt.
        """
        weight = size + VALUE_BYTES * values + KEY_BYTES * keys - SMALL_BYTES
        now = time.monotonic()
        other_at = self._other_at if user_id == self._latest else self._latest_at
        if weight > 0 and now - other_at < SHARED_SECONDS:
            async with self._turns.turn(user_id):
                if (left := self._free_at.get(user_id, now) - time.monotonic()) > 0:
                    await sleep(left)
                self._free_at[user_id] = time.monotonic() + weight / BYTES_PER_SECOND
