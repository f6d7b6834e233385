"""Python runs one thread at a time, so long work in a server's thread must let the others in."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from labrack_shared.errors import raise_if_cancelled

SHORT_SECONDS = 0.025
"""Work is never held up for this much of its CPU time."""
SLICE_SECONDS = 0.001
PAUSE_SECONDS = 0.003
"""After each slice, while the process has anything else to do."""
POLL_SECONDS = 0.2


class Schedule:
    """Gives all long work of a process one slice at a time, in the order of asking."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._free_at = self._accounted_for = 0.0
        self._turns = WeakValueDictionary[str, threading.Semaphore]()

    def turn_of(self, user: str) -> threading.Semaphore:
        with self._lock:
            return self._turns.setdefault(user, threading.Semaphore())

    def next_start(self, used: float) -> float:
        """For work that has just used this much CPU time."""
        with self._lock:
            total = time.process_time()
            by_others, self._accounted_for = total - self._accounted_for - used, total
            pause = PAUSE_SECONDS if by_others > SLICE_SECONDS / 4 else 0
            start = max(self._free_at, time.monotonic()) + pause
            self._free_at = start + SLICE_SECONDS
            return start


schedule = Schedule()


class LongWork:
    """Work that may turn out to be long."""

    def __init__(self) -> None:
        self._until, self._cpu_time = time.monotonic() + SLICE_SECONDS, time.thread_time()
        self._used = 0.0
        self._turn: threading.Semaphore | None = None
        self._has_turn = False
        self._cancelled = threading.Event()

    @property
    def is_long(self) -> bool:
        return self._used > SHORT_SECONDS

    @contextmanager
    def one_at_a_time(self, user: str, cancelled: threading.Event | None) -> Iterator[None]:
        """If the block gets long, it waits for the user's others, since each takes much memory."""
        turn = self._turn = schedule.turn_of(user)
        self._cancelled = cancelled or self._cancelled
        try:
            yield
        finally:
            if self._has_turn:
                turn.release()
            self._turn, self._has_turn = None, False

    def give_way(self, *, holds_lock: bool = False) -> None:
        """To be called often. It may sleep."""
        if (now := time.monotonic()) < self._until:
            return
        # It may have gone on in another thread, whose clock is not the same.
        used = min(max(time.thread_time() - self._cpu_time, 0), now - self._until + SLICE_SECONDS)
        self._used += used
        if self.is_long:
            if self._turn and not holds_lock:
                self._take(self._turn)
            if (wait := schedule.next_start(used) - time.monotonic()) > 0:
                time.sleep(wait)
        self._until, self._cpu_time = time.monotonic() + SLICE_SECONDS, time.thread_time()

    def _take(self, turn: threading.Semaphore) -> None:
        while not (self._has_turn or self._cancelled.is_set()):
            self._has_turn = turn.acquire(timeout=POLL_SECONDS)
        raise_if_cancelled(self._cancelled)
