"""How much each user stores."""

import copy
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from labrack_shared.errors import QuotaExceeded
from labrack_shared.formatting import format_bytes
from labrack_shared.storage.confine import run_system, unlock_tree

# A measurement is reused for this many times as long as it took, so that measuring a user with a
# million files takes a tenth of the time at most.
REUSE_FACTOR = 10


@dataclass
class Measurement:
    used: int = 0
    stale_at: float = 0


class Quota:
    """One user's quota. Use is measured on disk, since sandboxes and jobs write there too."""

    def __init__(self, limit: int, folders: Callable[[], Sequence[Path]]) -> None:
        self.limit = limit
        self._folders = folders
        self._lock = threading.Lock()
        self._last = Measurement()
        self.whose = "your"
        """As messages say it."""

    def of_owner(self) -> "Quota":
        """The same quota, as it is spoken of to a writer in its user's session."""
        same = copy.copy(self)
        same.whose = "the session owner's"
        return same

    def used(self, *, fresh: bool = False) -> int:
        with self._lock:
            if fresh or time.monotonic() >= self._last.stale_at:
                began = time.monotonic()
                self._last.used = disk_usage(self._folders())
                ended = time.monotonic()
                self._last.stale_at = ended + REUSE_FACTOR * (ended - began)
            return self._last.used

    def require(self, size: int = 0) -> None:
        """Refuse unless `size` more bytes fit."""
        if self.used() + size > self.limit and (used := self.used(fresh=True)) + size > self.limit:
            raise QuotaExceeded(
                f"That would pass {self.whose} quota of {format_bytes(self.limit)}; "
                f"{format_bytes(used)} are in use."
            )

    def require_for(self, folders: Sequence[Path]) -> None:
        """Refuse unless these fit too. A file that the user has another link to adds nothing."""
        added = disk_usage([*self._folders(), *folders]) - self.used(fresh=True)
        self.charge(max(added, 0))

    def charge(self, size: int) -> None:
        """Count bytes that are about to be written, or refuse them."""
        self.require(size)
        with self._lock:
            self._last.used += size


def disk_usage(folders: Sequence[Path]) -> int:
    """The bytes that these folders take on disk, hard links counted once."""
    if not folders:
        return 0
    report = run_system("du", "-skc", *folders)
    if b"Permission denied" in report.stderr:
        unlock_tree(*folders)
        report = run_system("du", "-skc", *folders)
    return 1024 * int(report.stdout.splitlines()[-1].split()[0])
