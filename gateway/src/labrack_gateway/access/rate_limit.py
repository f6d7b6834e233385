"""How often each user may call."""

import math
import time

from labrack_shared.errors import RateLimited


class RateLimit:
    """A token bucket for each user, which holds one minute's calls and refills evenly."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._full_at: dict[str, float] = {}

    def charge(self, user_id: str) -> None:
        if not self._per_minute:
            return
        now = time.monotonic()
        refill = max(self._full_at.get(user_id, now) - now, 0) + 60 / self._per_minute
        if refill > 60:
            wait = math.ceil(refill - 60)
            raise RateLimited(
                f"You have passed the limit of {self._per_minute} calls a minute.",
                f"Try again in {wait} s.",
                details={"retry_after_seconds": wait},
            )
        self._full_at[user_id] = now + refill
