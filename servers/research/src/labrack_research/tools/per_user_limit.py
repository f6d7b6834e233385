"""A worker may take much memory, so one user runs only a few of each kind at once."""

import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Literal

from labrack_research.locks import acquire
from labrack_shared import Call, Settings, Toolset

mcp = Toolset()

AT_ONCE = 2


class PerUserLimit:
    def __init__(self) -> None:
        self._slots: dict[tuple[str, str], threading.Semaphore] = {}

    @contextmanager
    def slot(self, call: Call, kind: Literal["documents", "tables"]) -> Iterator[None]:
        """Wait until the caller has a free slot, or the call is cancelled."""
        slots = self._slots.setdefault((call.caller.user_id, kind), threading.Semaphore(AT_ONCE))
        behind = f"one of your {AT_ONCE} other calls that read {kind}"
        acquire(call, lambda: slots.acquire(blocking=False), behind)
        try:
            yield
        finally:
            slots.release()


@mcp.provide
async def per_user_limit(settings: Settings) -> AsyncIterator[PerUserLimit]:
    yield PerUserLimit()
