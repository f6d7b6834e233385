"""Work that no request waits for."""

import asyncio
import contextvars
import logging
from collections.abc import Coroutine
from typing import Any

log = logging.getLogger(__name__)


class Background:
    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self._cleanups: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run until done, or until the gateway stops."""
        # A new context: the work outlives the request, and is not to be logged as its user's.
        task = asyncio.create_task(work, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def finish(self, cleanup: Coroutine[Any, Any, None]) -> None:
        """Run something brief to its end, even if the gateway is stopping."""
        self._cleanups.add(self.start(cleanup))

    async def close(self) -> None:
        while self._tasks:
            for task in self._tasks - self._cleanups:
                task.cancel()
            await asyncio.wait(self._tasks, timeout=0.1)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        self._cleanups.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed", exc_info=error)
