"""A rate limit that holds across users, threads and processes, since jobs are processes."""

import math
import time
from pathlib import Path

from labrack_shared import Call, DataFolder, RateLimited, locked, read_record, write_record

LONGEST_WAIT = 120
"""Seconds. A service that asks for a longer pause is reported, not waited for."""
LONGEST_BLOCK = 3600


def pause(call: Call, seconds: float) -> None:
    """Sleep, unless the call is cancelled."""
    call.cancelled.wait(seconds)
    call.raise_if_cancelled()


class ServiceRateLimit:
    """Keeps requests `interval` seconds apart, by a file that holds the time of the next."""

    def __init__(self, call: Call, service: str, interval: float, file: Path | None = None) -> None:
        self._call, self._service, self._interval = call, service, interval
        folder = DataFolder(call.settings.data_dir).server_folder("rate_limits")
        self._file = file or folder / service.replace(" ", "_")
        self._lock = self._file.with_suffix(".lock")

    def wait(self) -> None:
        """Return when the next request may be sent."""
        # One pause is the service's own pace. If that is not enough, other calls were ahead.
        if self._take_turn() or self._take_turn():
            return
        with self._call.waiting(f"other requests to {self._service}"):
            while not self._take_turn():
                pass

    def _take_turn(self) -> bool:
        """Or else pause until the next one, and give False."""
        with locked(self._lock):
            left = self._seconds_left()
            if left <= 0:
                self._next_in(self._interval)
                return True
        if left > max(LONGEST_WAIT, self._interval):
            raise RateLimited(
                f"{self._service} has asked labrack to pause.",
                f"Try again in {math.ceil(left / 60)} minutes.",
            )
        pause(self._call, left)
        return False

    def block_for(self, seconds: float) -> None:
        """Let nobody send a request for that long."""
        with locked(self._lock):
            if seconds > max(self._seconds_left(), 0):
                self._next_in(min(seconds, LONGEST_BLOCK))

    def _seconds_left(self) -> float:
        record = read_record(self._file) or {"from": 0, "seconds": 0}
        elapsed = time.time() - record["from"]
        # A clock that was set back must not stop the service for that long.
        return float(record["seconds"] - elapsed) if elapsed >= 0 else 0

    def _next_in(self, seconds: float) -> None:
        write_record(self._file, {"from": time.time(), "seconds": seconds})
