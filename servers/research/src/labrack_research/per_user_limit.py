"""Limiting how much of something costly one user runs at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from labrack_shared import Call

POLL_SECONDS = 0.1


class PerUserLimit:
    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._slots: dict[str, threading.Semaphore] = {}

    @contextmanager
    def slot(self, call: Call) -> Iterator[None]:
        """Wait until the caller has a free slot, or the call is cancelled."""
        slots = self._slots.setdefault(call.caller.user_id, threading.Semaphore(self._at_once))
        while not slots.acquire(timeout=POLL_SECONDS):
            call.raise_if_cancelled()
        try:
            yield
        finally:
            slots.release()
