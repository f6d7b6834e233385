"""Noticing that an indexed file has changed or is gone, since any tool may do that."""

import hashlib
import io
from contextlib import suppress
from typing import cast

from labrack_research.documents.index import DocumentIndex, IndexedFile
from labrack_shared import Entry, Forbidden, InvalidInput, NotFound, OutsideSession, SessionFiles

MISSING_FILE = (NotFound, InvalidInput, OutsideSession, Forbidden)


def identify(files: SessionFiles, path: str) -> IndexedFile:
    """The version and digest that a file has now."""
    entry = files.stat(path)  # First, so that a write in between shows as another version.
    with files.open(path) as content:
        digest = hashlib.file_digest(cast(io.BufferedReader, content), "sha256").hexdigest()
    return IndexedFile(path, _version_of(entry), digest)


def current_entry(files: SessionFiles, path: str) -> Entry | None:
    try:
        entry = files.stat(path)
    except MISSING_FILE:
        return None
    return entry if entry.kind == "file" else None


def check_all(index: DocumentIndex, files: SessionFiles) -> set[str]:
    """The paths that pass `check_unchanged`. Checking them is no read in the session's history."""
    unwatched = files.unwatched()
    return {path for path, file in index.files().items() if check_unchanged(index, unwatched, file)}


def check_unchanged(index: DocumentIndex, files: SessionFiles, known: IndexedFile) -> bool:
    """Whether a file is as it was indexed. If not, its passages are dropped or set aside."""
    entry = current_entry(files, known.path)
    if entry and known.digest:
        if _version_of(entry) == known.version:
            return True
        # An upload of the same file, or a restore from a backup, changes only its version.
        _, size, _ = known.version.split(":")
        with suppress(*MISSING_FILE):
            if entry.size == int(size) and identify(files, known.path).digest == known.digest:
                if not index.read_only:
                    index.set_version(known._replace(version=_version_of(entry)))
                return True
    if index.read_only:
        index.set_aside(known.path, is_changed=bool(entry))
        return False
    with index.writing():
        if not entry:
            index.remove(known.path)
        elif index.holds(known):  # Unless another call has just indexed it.
            index.put(known._replace(digest=None))
    return False


def _version_of(entry: Entry) -> str:
    return ":".join(map(str, entry.version))
