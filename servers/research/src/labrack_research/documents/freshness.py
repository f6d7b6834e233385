"""Noticing that an indexed file has changed or is gone, since any tool may do that."""

import hashlib
import io
from typing import BinaryIO, cast

from labrack_research.documents.index import DocumentIndex, IndexedFile
from labrack_shared import Entry, InvalidInput, NotFound, OutsideSession, SessionFiles

MISSING_FILE = (NotFound, InvalidInput, OutsideSession)


def version_of(entry: Entry) -> str:
    return ":".join(map(str, entry.version))


def digest_of(content: BinaryIO) -> str:
    return hashlib.file_digest(cast(io.BufferedReader, content), "sha256").hexdigest()


def current_entry(files: SessionFiles, path: str) -> Entry | None:
    try:
        entry = files.stat(path)
    except MISSING_FILE:
        return None
    return entry if entry.kind == "file" else None


def check_unchanged(index: DocumentIndex, files: SessionFiles, known: IndexedFile) -> bool:
    """Whether a file is as it was indexed. If not, its passages are dropped."""
    entry = current_entry(files, known.path)
    if entry and known.digest and version_of(entry) == known.version:
        return True
    if entry and _has_same_content(files, entry, known):
        index.set_version(known._replace(version=version_of(entry)))
        return True
    with index.writing():
        if not entry:
            index.remove(known.path)
        elif index.holds(known):  # Unless another call has just indexed it.
            index.put(known._replace(digest=None))
    return False


def _has_same_content(files: SessionFiles, entry: Entry, known: IndexedFile) -> bool:
    """An upload of the same file, or a restore from a backup, changes only its version."""
    _, size, _ = known.version.split(":")
    if not known.digest or entry.size != int(size):
        return False
    try:
        with files.open(entry.path) as content:
            return digest_of(content) == known.digest
    except MISSING_FILE:
        return False
