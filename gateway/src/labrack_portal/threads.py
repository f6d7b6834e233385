"""Blocking work in the gateway's process waits only for that of the same user."""

import asyncio
from collections import defaultdict
from typing import cast

import anyio
from anyio._backends import _asyncio as backend

from labrack_shared.monitoring.logs import current_caller
from labrack_shared.queues import UserThreads

THREADS_PER_USER = 16


class UserLimiter:
    """Stands in for anyio's one limiter, which routes, pages and downloads all use."""

    def __init__(self) -> None:
        self._of_user = defaultdict[str, anyio.Semaphore](lambda: anyio.Semaphore(THREADS_PER_USER))

    async def __aenter__(self) -> None:
        await self._own().acquire()

    async def __aexit__(self, *_: object) -> None:
        self._own().release()

    def _own(self) -> anyio.Semaphore:
        return self._of_user[caller.user_id if (caller := current_caller.get()) else ""]


def share_threads_by_user() -> None:
    """For the running event loop."""
    asyncio.get_running_loop().set_default_executor(UserThreads(THREADS_PER_USER))
    # FastAPI and Starlette take no limiter, and anyio has no public way to replace its default.
    backend._default_thread_limiter.set(cast("backend.CapacityLimiter", UserLimiter()))
