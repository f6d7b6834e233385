"""One user's running figure of disk use, in a small file that every process reads and writes."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from labrack_shared.storage.full_disk import unless_full

EVERYTHING = "*"
"""In place of a session's id."""


@dataclass
class Figure:
    """The last measurement, and what is known to have happened since."""

    measured: int = 0
    charged: int = 0
    """What labrack has written itself."""
    freed: int = 0
    """What it has replaced or deleted."""
    fallen: int = 0
    """How far the disk's free space has fallen. Code and jobs cannot have written more."""
    free: int = 0
    changed: dict[str, int] = field(default_factory=lambda: {EVERYTHING: 0})
    """The sessions to measure, each with the number of its latest change."""
    changes: int = 0
    since: float = 0
    """The time of the first change, or of a later measurement."""
    took: float = 0
    """The seconds that the last measurement took."""
    audited: float = 0
    """When all sessions were last measured."""

    @property
    def at_most(self) -> int:
        """Without `freed`, since a deleted file may have another link."""
        return self.measured + self.charged + self.fallen

    @property
    def likely(self) -> int:
        return max(self.measured + self.charged - self.freed, 0)

    @property
    def age(self) -> float:
        return abs(time.time() - self.since)  # The clock may have been set back.

    def note_change(self, session: str) -> None:
        if not self.changed:
            self.since = time.time()
        self.changes += 1
        self.changed[session] = self.changes


class Ledger:
    """It is never synced. One that is missing or damaged reads as if everything had changed."""

    def __init__(self, file: Path, flag: Path) -> None:
        """The file `flag` is made at the first change, so that housekeeping finds it."""
        self._file, self._flag = file, flag

    @contextmanager
    def open(self) -> Iterator[Figure]:
        """Locked for the block, which must be brief. What the block changes is stored."""
        descriptor = None
        with unless_full():
            descriptor = os.open(self._file, os.O_RDWR | os.O_CREAT, 0o600)
        if descriptor is None:
            yield Figure()
            return
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            stored = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
            figure, was_flagged = Figure(), False
            with suppress(ValueError, TypeError):
                figure = Figure(**json.loads(stored))
                was_flagged = bool(figure.changed)
            disk = os.fstatvfs(descriptor)
            free = disk.f_bavail * disk.f_frsize
            if figure.changed:
                figure.fallen += max(figure.free - free, 0)
            figure.free = free
            yield figure
            if figure.changed and not was_flagged:
                with unless_full():
                    self._flag.touch()
            with unless_full():  # In place, which takes no new room, and never shorter.
                os.pwrite(descriptor, json.dumps(vars(figure)).encode().ljust(len(stored)), 0)
        finally:
            os.close(descriptor)

    def lower_flag(self) -> None:
        """Unless something has changed."""
        with self.open() as figure:
            if not figure.changed:
                self._flag.unlink(missing_ok=True)

    def remove(self) -> None:
        for file in (self._file, self._flag):
            file.unlink(missing_ok=True)
