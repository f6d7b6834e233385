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
    inode: int = 0
    """Of its file. In a copy of the data folder, the sessions may take other room."""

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
    """It is never synced. One that is missing, damaged or copied says that all has changed."""

    def __init__(self, file: Path, flag: Path) -> None:
        """The file `flag` exists while there are changes, so that housekeeping finds them."""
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
            status = os.fstat(descriptor)
            stored = os.pread(descriptor, status.st_size, 0)
            figure = Figure()
            with suppress(ValueError, TypeError):
                figure = Figure(**json.loads(stored))
            if figure.inode != status.st_ino:
                figure = Figure(inode=status.st_ino)
            disk = os.fstatvfs(descriptor)
            free = disk.f_bavail * disk.f_frsize
            if figure.changed:
                figure.fallen += max(figure.free - free, 0)
            figure.free = free
            yield figure
            if figure.changed and not os.access(self._flag, os.F_OK):
                with unless_full():
                    self._flag.touch()
            with unless_full():  # In place, which takes no new room, and never shorter.
                os.pwrite(descriptor, json.dumps(vars(figure)).encode().ljust(len(stored)), 0)
        finally:
            os.close(descriptor)

    def clear_flag(self) -> None:
        """Unless something has changed."""
        with self.open() as figure:
            if not figure.changed:
                self._flag.unlink(missing_ok=True)

    def remove(self) -> None:
        for file in (self._file, self._flag):
            file.unlink(missing_ok=True)
