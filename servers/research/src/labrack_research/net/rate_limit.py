"""A rate limit that holds across users, threads and processes, since jobs are processes."""

import math
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from labrack_shared import Call, DataFolder, RateLimited, locked, read_record, write_record

LONGEST_WAIT = 120
"""Seconds. A service that asks for a longer pause is reported, not waited for."""
LONGEST_BLOCK = 3600
HEAD_START = 4
"""A user who has sent nothing lately has this many requests go before those of busy users."""
RECHECK_SECONDS = 1
"""Those ahead may be cancelled, so a request looks again this soon after the next turn."""
LATE_SECONDS = 2
"""A request that comes back this much too late is taken for dead, and loses its place."""
SHORTEST_PAUSE_SECONDS = 0.005


def pause(call: Call, seconds: float) -> None:
    """Sleep, unless the call is cancelled."""
    call.cancelled.wait(seconds)
    call.raise_if_cancelled()


@dataclass
class RequestQueue:
    """A service's waiting requests. Each user has one in a round, and rounds go in order."""

    paused_at: float = 0
    pause_seconds: float = 0
    round: int = 0
    last_rounds: dict[str, int] = field(default_factory=dict)
    """By user."""
    waiting: dict[str, tuple[int, float]] = field(default_factory=dict)
    """By ticket, in order of arrival: its round, and when it will look again."""

    @property
    def seconds_left(self) -> float:
        elapsed = time.time() - self.paused_at
        # A clock that was set back must not stop the service for that long.
        return max(self.pause_seconds - elapsed, 0) if elapsed >= 0 else 0

    def pause_for(self, seconds: float) -> None:
        self.paused_at, self.pause_seconds = time.time(), seconds

    def position_of(self, ticket: str, user: str) -> int:
        """How many are ahead of it. A new ticket joins the queue."""
        now, first = time.time(), self.round - HEAD_START
        self.last_rounds = {who: last for who, last in self.last_rounds.items() if last >= first}
        self.waiting = {
            other: (round_, due)
            for other, (round_, due) in self.waiting.items()
            if other == ticket or -LATE_SECONDS < due - now <= self.pause_seconds + LATE_SECONDS
        }
        if ticket not in self.waiting:
            self.last_rounds[user] = self.last_rounds.get(user, first - 1) + 1
            self.waiting[ticket] = self.last_rounds[user], now
        return sorted(self.waiting, key=lambda each: self.waiting[each][0]).index(ticket)

    def serve(self, ticket: str) -> None:
        self.round = max(self.round, self.waiting.pop(ticket)[0])

    def come_back(self, ticket: str, seconds: float) -> None:
        self.waiting[ticket] = self.waiting[ticket][0], time.time() + seconds


class ServiceRateLimit:
    """Keeps requests `interval` seconds apart, and takes users in turn, by a file."""

    def __init__(self, call: Call, service: str, interval: float, file: Path | None = None) -> None:
        self._call, self._service, self._interval = call, service, interval
        folder = DataFolder(call.settings.data_dir).server_folder("rate_limits")
        self._file = file or folder / service.replace(" ", "_")
        self._lock = self._file.with_suffix(".lock")

    def wait(self) -> None:
        """Return when the next request may be sent."""
        ticket, is_told = secrets.token_hex(4), False
        with ExitStack() as until_sent:
            try:
                while (wait := self._take_turn(ticket)) is not None:
                    seconds, ahead = wait
                    # One interval is the service's own pace, and a part of the work.
                    if (ahead or seconds > self._interval) and not is_told:
                        behind, is_told = f"other requests to {self._service}", True
                        until_sent.enter_context(self._call.waiting(behind))
                    pause(self._call, seconds)
            except BaseException:
                with suppress(OSError), self._queue() as queue:
                    queue.waiting.pop(ticket, None)
                raise

    def _take_turn(self, ticket: str) -> tuple[float, int] | None:
        """Or else say how long to pause, and how many requests are ahead."""
        with self._queue() as queue:
            if (left := queue.seconds_left) > max(LONGEST_WAIT, self._interval):
                raise RateLimited(
                    f"{self._service} has asked labrack to pause.",
                    f"Try again in {math.ceil(left / 60)} minutes.",
                )
            ahead = queue.position_of(ticket, self._call.caller.user_id)
            if not (left or ahead):
                queue.serve(ticket)
                queue.pause_for(self._interval)
                return None
            seconds = left + min(ahead * self._interval, RECHECK_SECONDS)
            queue.come_back(ticket, seconds := max(seconds, SHORTEST_PAUSE_SECONDS))
            return seconds, ahead

    def block_for(self, seconds: float) -> None:
        """Let nobody send a request for that long."""
        with self._queue() as queue:
            if seconds > queue.seconds_left:
                queue.pause_for(min(seconds, LONGEST_BLOCK))

    @contextmanager
    def _queue(self) -> Iterator[RequestQueue]:
        with locked(self._lock):
            record = {}
            with suppress(ValueError):  # It is not synced, so a power cut can leave it empty.
                record = read_record(self._file) or {}
            times = record.pop("from", 0), record.pop("seconds", 0)
            yield (queue := RequestQueue(*times, **record))
            record = dict(vars(queue))
            record |= {"from": record.pop("paused_at"), "seconds": record.pop("pause_seconds")}
            write_record(self._file, record, sync=False)
