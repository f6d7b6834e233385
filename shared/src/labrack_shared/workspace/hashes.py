"""The SHA-256 of a session's files. A large one is hashed once, whichever process asks."""

import hashlib
import os
import threading
from contextlib import suppress
from pathlib import Path

from labrack_shared.errors import LabrackError
from labrack_shared.files import CHUNK_BYTES, Entry
from labrack_shared.storage.records import locked
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import FileState, version_text

LARGE_BYTES = 1 << 20
DIGEST_LENGTH = 64


class Hashes:
    """For one call. `history/hashes/` keeps those of large files, named by `Entry.version`."""

    def __init__(self, session: Session, cancelled: threading.Event | None = None) -> None:
        self._files, self._history = session.files, session.history
        self._cancelled = cancelled or threading.Event()
        # Sparse files can claim any size while they take none of the quota.
        self._bytes_left = session.files.quota.limit

    def fill(self, file: FileState) -> FileState:
        """`file` with its hash, if that is known or the file is still as it was."""
        if file.size < LARGE_BYTES:
            file.sha256 = file.sha256 or self._compute(file)
        elif not self.recall(file):
            self._history.make_folders()
            with locked(kept := Path(self._history.hashes, file.version)):
                if not self.recall(file):  # Unless another call has just hashed it.
                    file.sha256 = file.sha256 or self._compute(file)
                    kept.write_text(file.sha256 or "")
        return file

    def recall(self, file: FileState) -> bool:
        """Fill in a large file's hash if it is kept, which takes no reading of the file."""
        with suppress(OSError), open(f"{self._history.hashes}/{file.version}", "rb") as kept:
            if len(known := kept.read().decode()) == DIGEST_LENGTH:
                file.sha256 = file.sha256 or known
                return True
        return False

    def _compute(self, file: FileState) -> str | None:
        if file.size > self._bytes_left:
            return None
        try:
            content = self._files.open(file.path)
        except LabrackError:
            return None

        def is_unchanged() -> bool:
            now = os.fstat(content.fileno())
            return version_text(Entry.of(file.path, now)) == file.version

        digest = hashlib.sha256()
        with content:
            while is_unchanged():
                if not (chunk := content.read(min(file.size, CHUNK_BYTES))):
                    return digest.hexdigest()
                if file.size >= LARGE_BYTES and self._cancelled.is_set():
                    break
                self._bytes_left -= len(chunk)
                digest.update(chunk)
        return None
