"""Stopping all of the sandbox's processes for a time."""

from __future__ import annotations

import os
import signal
from contextlib import suppress

from .usage import UNREADABLE, processes


class Pause:
    def __init__(self) -> None:
        self.is_on = False
        self._stopped_by_code: set[str] = set()

    def begin(self) -> None:
        self.is_on, self._stopped_by_code = True, set(filter(_is_stopped, processes()))
        self.renew()

    def renew(self) -> None:
        """Now and then, since a timer of the code's can send it SIGCONT."""
        if self.is_on:
            with suppress(ProcessLookupError):
                os.kill(-1, signal.SIGSTOP)

    def end(self) -> None:
        if self.is_on:
            self.is_on = False
            for pid in {*processes()} - self._stopped_by_code:
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGCONT)


def _is_stopped(pid: str) -> bool:
    with suppress(*UNREADABLE), open(f"/proc/{pid}/status", "rb") as rows:
        return any(row.startswith(b"State:\tT") for row in rows)
    return False
