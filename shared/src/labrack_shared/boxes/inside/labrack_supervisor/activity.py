"""Whether the sandbox's processes are doing anything, so that an idle one costs no CPU."""

from __future__ import annotations

import ctypes
import os
import signal
import struct
import time
from contextlib import suppress

from .system_calls import checked, libc, numbers_of
from .usage import UNREADABLE

BUSY_TICKS = 5
BUSY_SECONDS, WAITING_SECONDS = 2, 1
"""How long each state lasts after its last cause."""
ONCE_AFTER_A_MILLISECOND = struct.pack("4l", 0, 0, 0, 10**6)


class Activity:
    """`state` is "busy", "waiting" or "quiet".

    A quiet sandbox has no process but the interpreter. It need not be looked at until one of its
    `alarms` can be read, which is when that has used some CPU.
    """

    def __init__(self, worker: int) -> None:
        self.state = "waiting"
        self._active_at, self._busy_at = time.monotonic(), -float(BUSY_SECONDS)
        self._ticks = self._marked_ticks = 0
        self._was_running = False
        self._alarm: int | None = None
        self._timer = ctypes.c_int()
        with suppress(OSError):
            cpu_clock = ctypes.c_long(~worker << 3 | 2)
            checked(_call("timer_create", cpu_clock, None, ctypes.byref(self._timer)))
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            signals = struct.pack("Q120x", 1 << signal.SIGALRM - 1)
            self._alarm = checked(libc.signalfd(-1, signals, os.O_NONBLOCK))

    @property
    def alarms(self) -> list[int]:
        return [self._alarm] if self._alarm and self.state == "quiet" else []

    def note(self) -> None:
        self._active_at = time.monotonic()
        if self.state == "quiet":
            self.state = "waiting"

    def update(self, pids: list[str]) -> None:
        now, figures = time.monotonic(), [_cpu_of(pid) for pid in pids]
        ticks, is_running = sum(n for n, _ in figures), any(running for _, running in figures)
        if ticks != self._ticks or is_running or len(pids) > 1:
            self.note()
        # On a full machine a process can want the CPU and get little of it.
        if abs(ticks - self._marked_ticks) >= BUSY_TICKS or (is_running and self._was_running):
            self._busy_at, self._marked_ticks = now, ticks
        self._ticks, self._was_running = ticks, is_running
        if now - self._busy_at < BUSY_SECONDS:
            self.state = "busy"
        elif now - self._active_at < WAITING_SECONDS or self._alarm is None:
            self.state = "waiting"
        elif self.state != "quiet":
            self.state = "quiet"
            with suppress(BlockingIOError):
                os.read(self._alarm, 4096)
            _call("timer_settime", self._timer, 0, ONCE_AFTER_A_MILLISECOND, None)


def _call(name: str, *arguments: object) -> int:
    """Before glibc 2.34 these are in another library."""
    (number,) = numbers_of(name)
    return int(libc.syscall(ctypes.c_long(number), *arguments))


def _cpu_of(pid: str) -> tuple[int, bool]:
    """The clock ticks of a process and of its ended children, and whether it wants a core."""
    with suppress(*UNREADABLE, IndexError), open(f"/proc/{pid}/stat", "rb") as row:
        fields = row.read().rpartition(b")")[2].split()
        return sum(map(int, fields[11:15])), fields[0] == b"R"
    return 0, False
