"""The SHA-256 of a session's files. A large one is hashed once, whichever process asks."""

import asyncio
import hashlib
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from labrack_shared.errors import LabrackError
from labrack_shared.files import CHUNK_BYTES
from labrack_shared.paths import StoredPath, is_outside
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import locked
from labrack_shared.workspace.hash_queue import Slices, hash_queue, run_here
from labrack_shared.workspace.reader_files import shared_mount
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import FileState, version_of_status, version_text
from labrack_shared.workspace.version_store import room_of

T = TypeVar("T")

LARGE_BYTES = 1 << 20
QUEUED_BYTES = 4 << 20
"""A smaller file is hashed at once, by the thread that asks."""
POLL_SECONDS = 0.02
QUICK_FILES, QUICK_BYTES = 8, 256_000
DIGEST_LENGTH = 64
OUTSIDE_BYTES = 32 << 20
"""How much of lab folders one call hashes. Its other inputs there are known by size and time."""


class BeingHashed(Exception):
    """By another call, here or in another process."""


class Hashes:
    """For one call. `history/hashes/` keeps those of large files, named by `Entry.version`."""

    def __init__(
        self, session: Session, cancelled: threading.Event | None = None, user_id: str = ""
    ) -> None:
        self._files, self._history = session.files, session.history
        self._cancelled = cancelled or threading.Event()
        self._user = user_id or session.user_id
        """Whose turn the hashing takes."""
        # Sparse files can claim any size while they take none of the quota.
        self._sparse_bytes_left = session.files.quota.limit
        self._outside_bytes_left = OUTSIDE_BYTES

    def fill(self, file: FileState) -> FileState:
        """`file` with its hash, if that is known or the file is still as it was."""
        if is_outside(file.path):
            file.sha256 = file.sha256 or self._of_outside(file)
            return file
        known = self.recall(file.version) if file.size >= LARGE_BYTES else None
        file.sha256 = known or self._run(0 if file.sha256 else file.size, self._of_path(file))
        return file

    async def hash_large(self, files: Iterable[FileState]) -> None:
        """Spare `fill` the wait for those of the session's files that must take their turn."""
        for file in files:
            is_unknown = not (file.sha256 or is_outside(file.path))
            if file.size >= QUEUED_BYTES and is_unknown and not self.recall(file.version):
                await asyncio.wrap_future(hash_queue.submit(self._user, self._of_path(file)))

    def of(self, descriptor: int, size: int, version: str) -> str | None:
        """The hash of an open file, unless it is no longer that version."""
        if size < LARGE_BYTES:
            return run_here(self._compute(descriptor, version))
        slices = self._once(size, version, lambda: self._compute(descriptor, version))
        return self.recall(version) or self._run(size, slices)

    def of_start(self, descriptor: int, size: int) -> str:
        """The hash of an open file's first bytes."""
        return self._run(size, self._start(descriptor, size))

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
        run_here(self._once(size, version, lambda: _known(sha256)))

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
            # Not in the queue, where a lab's disk that hangs would stop everybody's hashing.
            sha256 = run_here(self._start(content.fileno(), file.size))
            is_same = version_text(self._files.stat(path)) == file.version
            return sha256 if is_same and not self._cancelled.is_set() else None
        return None

    def _start(self, descriptor: int, size: int) -> Slices[str]:
        digest, done = hashlib.sha256(), 0
        while not self._cancelled.is_set() and (
            chunk := os.pread(descriptor, min(size - done, CHUNK_BYTES), done)
        ):
            digest.update(chunk)
            done += len(chunk)
            yield 0
        return digest.hexdigest()

    def _run(self, size: int, slices: Slices[T]) -> T:
        if size < QUEUED_BYTES:
            return run_here(slices)
        return hash_queue.submit(self._user, slices).result()

    def _of_path(self, file: FileState) -> Slices[str | None]:
        def compute() -> Slices[str | None]:
            with suppress(LabrackError), self._files.open(file.path) as content:
                return (yield from self._compute(content.fileno(), file.version))
            return None

        known = partial(_known, file.sha256)
        return self._once(file.size, file.version, known if file.sha256 else compute)

    def _once(
        self, size: int, version: str, compute: Callable[[], Slices[str | None]]
    ) -> Slices[str | None]:
        if size < LARGE_BYTES:
            return (yield from compute())
        kept, sha256 = Path(self._history.hashes, version), None
        with unless_full():
            self._history.make_folders()
            while not (sha256 := self.recall(version)):
                with suppress(BeingHashed), locked(kept, busy=BeingHashed()):
                    if not (sha256 := self.recall(version)):  # Unless it has just been hashed.
                        kept.write_text((sha256 := (yield from compute())) or "")
                    break
                if self._cancelled.is_set():
                    break
                yield POLL_SECONDS
            return sha256
        return sha256 or (yield from compute())

    def _compute(self, descriptor: int, version: str) -> Slices[str | None]:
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
            yield 0
            status = os.fstat(descriptor)
        return None


def _known(sha256: str | None) -> Slices[str | None]:
    yield from ()
    return sha256
