"""One user's earlier versions on disk: a file for each content, named by its SHA-256."""

import hashlib
import io
import os
import tempfile
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import BinaryIO

from labrack_shared.files import CHUNK_BYTES
from labrack_shared.settings.common import Versions
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import locked

EMPTY = hashlib.sha256().hexdigest()
BLOCK_BYTES = 4096
USED = "used"
SETTLED_NANOSECONDS = 2 * 10**9


class VersionStore:
    """Reading needs no lock. All else is done within `locked`, as is each change of a file."""

    def __init__(self, folder: Path, limits: Versions) -> None:
        self.folder, self.limits = folder, limits

    def locked(self) -> AbstractContextManager[None]:
        if not os.path.isdir(self.folder):
            self.folder.mkdir(0o700, exist_ok=True)
        return locked(self.folder / ".lock")

    def has(self, sha256: str | None) -> bool:
        return sha256 == EMPTY or self.status(sha256) is not None

    def open(self, sha256: str | None) -> BinaryIO | None:
        if sha256 == EMPTY:
            return io.BytesIO()
        with suppress(FileNotFoundError):
            return open(f"{self.folder}/{sha256}", "rb")
        return None

    def status(self, sha256: str | None) -> os.stat_result | None:
        with suppress(FileNotFoundError):
            return os.lstat(f"{self.folder}/{sha256}")
        return None

    def link(self, folder: int, name: str, sha256: str, expected: os.stat_result) -> bool:
        """Keep a file without copying it. False if the name no longer leads to that file."""
        target = f"{self.folder}/{sha256}"
        os.link(name, target, src_dir_fd=folder, follow_symlinks=False)
        if not (is_same := os.path.samestat(os.lstat(target), expected)):
            os.unlink(target)
        return is_same

    def copy(self, descriptor: int, size: int) -> str:
        """Keep a copy of a file's first `size` bytes, and return their hash."""
        digest, done = hashlib.sha256(), 0
        with tempfile.NamedTemporaryFile(dir=self.folder, prefix="draft-") as draft:
            while chunk := os.pread(descriptor, min(size - done, CHUNK_BYTES), done):
                digest.update(chunk)
                done += draft.write(chunk)
            draft.flush()
            os.fsync(draft.fileno())
            self.remove(digest.hexdigest())
            os.link(draft.name, self.folder / digest.hexdigest())
        return digest.hexdigest()

    def remove(self, name: str) -> None:
        if self.status(name):
            lock = f"{self.folder}/.lock"
            os.chmod(lock, 0o600)  # For `generation`. It needs no room on the disk.
            (self.folder / name).unlink(missing_ok=True)
            os.chmod(lock, 0o600)

    def generation(self) -> int:
        """It changes whenever a content is removed, and at each sweep."""
        # Opened, since NFS may answer a `stat` from its cache.
        with suppress(FileNotFoundError), open(f"{self.folder}/.lock", "rb") as lock:
            return os.fstat(lock.fileno()).st_ctime_ns
        return 0

    def is_settled(self, generation: int) -> bool:
        """Whether any removal from now on is sure to give another, however coarse the clock."""
        return generation < time.time_ns() - SETTLED_NANOSECONDS

    def names(self) -> list[str]:
        return [name for name in os.listdir(self.folder) if name not in (USED, ".lock")]

    def sizes(self) -> dict[str, int]:
        """What each content takes. One that a file in use or a job shares takes none."""
        found = ((name, os.stat(f"{self.folder}/{name}")) for name in self.names())
        return {name: room_of(s.st_size) * (s.st_nlink == 1) for name, s in found}

    def is_due(self, seconds: float) -> bool:
        """Whether the last sweep is that long ago. If it is, this notes that one is coming."""
        lock = f"{self.folder}/.lock"
        with suppress(FileNotFoundError):
            if os.stat(lock).st_mtime > time.time() - seconds:
                return False
            os.utime(lock)
        return True

    @property
    def used(self) -> int:
        """A running figure of what counts toward the allowance. Each sweep measures it anew."""
        with suppress(FileNotFoundError, ValueError), open(f"{self.folder}/{USED}", "rb") as file:
            return int(file.read())
        return 0

    @used.setter
    def used(self, size: int) -> None:
        with unless_full():
            # Overwritten where it stands, since some file systems flush a file that is truncated.
            descriptor = os.open(f"{self.folder}/{USED}", os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.write(descriptor, b"%020d" % size)
            finally:
                os.close(descriptor)


def room_of(size: int) -> int:
    """Whole blocks, so that the allowance also bounds the number of small versions."""
    return -(-size // BLOCK_BYTES) * BLOCK_BYTES
