"""Watching a user's quota without measuring their files at every call."""

import asyncio
import shutil
import time
from pathlib import Path

from labrack_shared.errors import QuotaExceeded
from labrack_shared.formatting import format_bytes
from labrack_shared.storage.quota import REUSE_FACTOR, Quota

FASTEST_WRITE = 4 * 10**9
"""Bytes a second that code is assumed not to exceed."""
REMEASURE_SECONDS = 10


class Allowance:
    """Asking the disk how full it is costs microseconds, and `du` far more.

    A user cannot have passed their quota until the disk has lost as much room as they had left.
    """

    def __init__(self, quota: Quota, disk: Path) -> None:
        self._quota = quota
        self._disk = disk
        self._lock = asyncio.Lock()
        self._used = 0
        self._free = 0
        self._lost = 0
        self._stale_at = 0.0

    @property
    def safe_seconds(self) -> float:
        """How long the room that is left will last at the least."""
        return (self._quota.limit - self._used - self._lost) / FASTEST_WRITE

    async def excess(self, unlinked: int = 0, *, routine: bool = False) -> QuotaExceeded | None:
        """The error to give if the user is past their quota.

        Args:
            unlinked: Bytes in files that are open but have no name.
            routine: Also measure if it is long since: one user's deleting hides another's writing.
        """
        if not routine and self._stale_at and not self._may_be_over(unlinked):
            return None
        async with self._lock:
            began = time.monotonic()
            if not self._may_be_over(unlinked) and began < self._stale_at:
                return None
            self._lost = 0
            self._used = await asyncio.to_thread(self._quota.used, fresh=True)
            ended = time.monotonic()
            self._stale_at = ended + max(REMEASURE_SECONDS, REUSE_FACTOR * (ended - began))
            if self._used + unlinked <= self._quota.limit:
                return None
            return QuotaExceeded(
                f"Your files take {format_bytes(self._used + unlinked)}, "
                f"which is past your quota of {format_bytes(self._quota.limit)}."
            )

    def _may_be_over(self, unlinked: int) -> bool:
        free = shutil.disk_usage(self._disk).free
        self._lost += max(0, self._free - free)
        self._free = free
        return self._used + self._lost + unlinked > self._quota.limit
