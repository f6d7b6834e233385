"""The SHA-256 of a session's files. A large one is hashed once, whichever process asks."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from labrack_shared.errors import LabrackError
from labrack_shared.files import CHUNK_BYTES
from labrack_shared.paths import StoredPath, is_outside
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import locked
from labrack_shared.workspace.reader_files import shared_mount
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import FileState, version_of_status, version_text
from labrack_shared.workspace.version_store import room_of

LARGE_BYTES = 1 << 20
QUICK_FILES, QUICK_BYTES = 8, 256_000
DIGEST_LENGTH = 64
OUTSIDE_BYTES = 32 << 20
"""How much of lab folders one call hashes. Its other inputs there are known by size and time."""


class Hashes:
    """For one call. `history/hashes/` keeps those of large files, named by `Entry.version`."""

    def __init__(self, session: Session, cancelled: threading.Event | None = None) -> None:
        self._files, self._history = session.files, session.history
        self._cancelled = cancelled or threading.Event()
        # Sparse files can claim any size while they take none of the quota.
        self._sparse_bytes_left = session.files.quota.limit
        self._outside_bytes_left = OUTSIDE_BYTES

    def fill(self, file: FileState) -> FileState:
        """`file` with its hash, if that is known or the file is still as it was."""
        if is_outside(file.path):
            file.sha256 = file.sha256 or self._of_outside(file)
            return file

        def compute() -> str | None:
            with suppress(LabrackError), self._files.open(file.path) as content:
                return self._compute(content.fileno(), file.version)
            return None

        file.sha256 = self._once(file.size, file.version, lambda: file.sha256 or compute())
        return file

    def of(self, descriptor: int, size: int, version: str) -> str | None:
        """The hash of an open file, unless it is no longer that version."""
        return self._once(size, version, lambda: self._compute(descriptor, version))

    def of_start(self, descriptor: int, size: int) -> str:
        """The hash of an open file's first bytes."""
        digest, done = hashlib.sha256(), 0
        while not self._cancelled.is_set() and (
            chunk := os.pread(descriptor, min(size - done, CHUNK_BYTES), done)
        ):
            digest.update(chunk)
            done += len(chunk)
        return digest.hexdigest()

    def recall(self, version: str) -> str | None:
        """A large file's hash if it is kept, which takes no reading of the file."""
        with suppress(OSError), open(f"{self._history.hashes}/{version}", "rb") as kept:
            if len(known := kept.read().decode()) == DIGEST_LENGTH:
                return known
        return None

    def is_quick(self, files: Iterable[tuple[int, str]]) -> bool:
        """Whether hashing files of these sizes and versions costs less than a thread would."""
        unknown = (
            size for size, version in files if size < LARGE_BYTES or not self.recall(version)
        )
        return sum(unknown) <= QUICK_BYTES

    def remember(self, size: int, version: str, sha256: str | None) -> None:
        self._once(size, version, lambda: sha256)

    def forget(self, version: str) -> None:
        Path(self._history.hashes, version).unlink(missing_ok=True)

    def _of_outside(self, file: FileState) -> str | None:
        shared, path = shared_mount(self._files), StoredPath(file.path)
        if shared and (sha256 := Hashes(shared.session).recall(file.version)):
            return sha256
        if (cost := room_of(file.size)) > self._outside_bytes_left:
            return None
        self._outside_bytes_left -= cost
        with suppress(LabrackError, OSError), self._files.open(path) as content:
            sha256 = self.of_start(content.fileno(), file.size)
            is_same = version_text(self._files.stat(path)) == file.version
            return sha256 if is_same and not self._cancelled.is_set() else None
        return None

    def _once(self, size: int, version: str, compute: Callable[[], str | None]) -> str | None:
        if size < LARGE_BYTES:
            return compute()
        if sha256 := self.recall(version):
            return sha256
        with unless_full():
            self._history.make_folders()
            with locked(kept := Path(self._history.hashes, version)):
                if not (sha256 := self.recall(version)):  # Unless another call has just hashed it.
                    kept.write_text((sha256 := compute()) or "")
            return sha256
        return sha256 or compute()

    def _compute(self, descriptor: int, version: str) -> str | None:
        digest, done = hashlib.sha256(), 0
        status = os.fstat(descriptor)
        holes = max(status.st_size - 512 * status.st_blocks, 0)
        if holes > self._sparse_bytes_left:
            return None
        self._sparse_bytes_left -= holes
        while version_of_status(status) == version:
            if done == status.st_size:
                return digest.hexdigest()
            if status.st_size >= LARGE_BYTES and self._cancelled.is_set():
                break
            if not (chunk := os.pread(descriptor, min(status.st_size, CHUNK_BYTES), done)):
                break
            digest.update(chunk)
            done += len(chunk)
            status = os.fstat(descriptor)
        return None
