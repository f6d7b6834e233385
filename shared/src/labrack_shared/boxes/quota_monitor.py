"""Watching a user's quota without measuring their files at every call."""

import asyncio
import shutil
import time
from pathlib import Path

from labrack_shared.errors import QuotaExceeded
from labrack_shared.formatting import format_bytes
from labrack_shared.storage.quota import Quota

MAX_WRITE_RATE = 4 * 10**9
"""Bytes a second that code is assumed not to exceed."""
REMEASURE_SECONDS = 10
REUSE_FACTOR = 10
"""A slow measurement is reused for this many times as long as it took."""


def past_quota(quota: Quota, used: int) -> QuotaExceeded:
    return QuotaExceeded(
        f"{quota.whose.capitalize()} files take {format_bytes(used)}, "
        f"which is past {quota.whose} quota of {format_bytes(quota.limit)}."
    )


class QuotaMonitor:
    """Reads the disk's free space, which is cheap, and runs `du` only when that gives cause.

    A user cannot have passed their quota until free space has fallen by as much as they had left.
    """

    def __init__(self, quota: Quota, disk: Path) -> None:
        self._quota = quota
        self._disk = disk
        self._lock = asyncio.Lock()
        self._used = 0
        self._free = 0
        self._written = 0
        self._stale_at = 0.0

    @property
    def safe_seconds(self) -> float:
        """The shortest time in which the user could reach their quota."""
        return (self._quota.limit - self._used - self._written) / MAX_WRITE_RATE

    async def check(self, unlinked: int = 0, *, periodic: bool = False) -> int | None:
        """The bytes in use, if they are past the quota.

        Args:
            unlinked: Bytes in deleted files that are still open.
            periodic: Also renew an old measurement, as one user's deleting hides another's writes.
        """
        if not periodic and self._stale_at and not self._may_be_over(unlinked):
            return None
        async with self._lock:
            began = time.monotonic()
            if not self._may_be_over(unlinked) and began < self._stale_at:
                return None
            self._written = 0
            self._used = await asyncio.to_thread(self._quota.used, fresh=True)
            ended = time.monotonic()
            self._stale_at = ended + max(REMEASURE_SECONDS, REUSE_FACTOR * (ended - began))
            return used if (used := self._used + unlinked) > self._quota.limit else None

    def _may_be_over(self, unlinked: int) -> bool:
        free = shutil.disk_usage(self._disk).free
        self._written += max(0, self._free - free)
        self._free = free
        return self._used + self._written + unlinked > self._quota.limit
