"""How often each user may call."""

import math
import time

from labrack_shared.errors import RateLimited


class RateLimit:
    """A user may spend a minute's calls at once, and earns them back evenly."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._paid_until: dict[str, float] = {}

    def charge(self, user_id: str) -> None:
        if not self._per_minute:
            return
        now = time.monotonic()
        owed = max(self._paid_until.get(user_id, now) - now, 0) + 60 / self._per_minute
        if owed > 60:
            wait = math.ceil(owed - 60)
            raise RateLimited(
                f"You have passed the limit of {self._per_minute} calls a minute.",
                f"Try again in {wait} s.",
                details={"retry_after_seconds": wait},
            )
        self._paid_until[user_id] = now + owed
