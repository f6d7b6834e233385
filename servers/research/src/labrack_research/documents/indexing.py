"""Bringing a session's index up to date with the files that the user names."""

import posixpath
import time
from collections.abc import Iterator, Sequence
from typing import Any

from labrack_research.documents import freshness
from labrack_research.documents.index import DocumentIndex, IndexedFile
from labrack_research.documents.readers import READERS, read_document, suffix_of
from labrack_research.settings import Documents
from labrack_shared import Call, Entry, Worker, format_bytes, split_path
from labrack_shared.errors import Cancelled, LabrackError, LimitExceeded

COMMIT_SECONDS = 1
SKIPPED_SHOWN = 10


class Indexer:
    """One call's work. What it has read is committed every second, and so outlasts a cancel."""

    def __init__(self, call: Call, index: DocumentIndex) -> None:
        self._call, self._index, self._limits = call, index, call.settings[Documents]
        self._passages_left = 0
        self._read: list[tuple[IndexedFile, list[Any]]] = []
        self._counts = {"indexed": 0, "unchanged": 0, "removed": 0}
        self._failed: list[dict[str, Any]] = []
        self._warnings: list[dict[str, str]] = []
        self._skipped: list[str] = []

    def run(self, paths: Sequence[str]) -> dict[str, Any]:
        call, index, limits = self._call, self._index, self._limits
        known = index.files()
        fresh = freshness.check_all(index, call.files)
        left = index.files()
        removed = known.keys() - left.keys()
        self._counts["removed"] = len(removed)
        entries = {entry.path: entry for path in paths for entry in self._find(path, removed)}
        # A file that changed stays in the index, whether or not it is named again.
        for path in left.keys() - fresh - entries.keys():
            if entry := freshness.current_entry(call.files, path):
                entries[path] = entry
        self._counts["unchanged"] = len(entries.keys() & fresh)
        to_read = [entry for entry in entries.values() if entry.path not in fresh]
        self._passages_left = limits.max_passages - index.count("passages")
        with Worker(call.scratch, limits.seconds, limits.memory, call.cancelled) as worker:
            commit_at = time.monotonic() + COMMIT_SECONDS
            for done, entry in enumerate(to_read):
                call.raise_if_cancelled()
                try:
                    self._read_file(worker, entry)
                except Cancelled:
                    raise
                except LabrackError as error:
                    self._fail(entry.path, error)
                    index.remove(entry.path)
                if time.monotonic() > commit_at:
                    self._commit()
                    call.progress("Reading documents", done + 1, len(to_read))
                    commit_at = time.monotonic() + COMMIT_SECONDS
        self._commit()
        return self._report()

    def _find(self, path: str, removed: set[str]) -> Iterator[Entry]:
        files = self._call.files
        try:
            entry = files.stat(path)
            if entry.kind != "folder":
                yield entry
                return
            for inner in files.walk(path):
                below = inner.path.removeprefix(entry.path).lstrip("/")
                if inner.kind == "folder" or "/." in f"/{below}":
                    continue  # Hidden: .git, and the ._ files of macOS.
                if _is_readable(inner):
                    yield inner
                else:
                    self._skipped.append(inner.path)
        except freshness.MISSING_FILE as error:
            # Naming a deleted file is a way to take it out of the index.
            folder = f"{posixpath.normpath(path)}/"
            if not any(f"{gone}/".startswith(folder) for gone in removed):
                self._fail(path, error)

    def _read_file(self, worker: Worker, entry: Entry) -> None:
        path, limits = entry.path, self._limits
        if entry.size > limits.max_file:
            limit = format_bytes(limits.max_file)
            raise LimitExceeded(f"{path} is over {limit}, the limit.", "Split it.")
        # Hashed before it is read, so that a write in between shows as a change later.
        file = freshness.identify(self._call.files, path)
        pinned = self._call.files.pin(path, self._call.scratch / "document")
        try:
            arguments = {"file": pinned.name, "name": path, "max_passages": limits.max_passages}
            document = worker.run(f"Reading {path}", read_document, **arguments)
        finally:
            pinned.unlink(missing_ok=True)
        if len(document["passages"]) > self._passages_left:
            raise LimitExceeded(
                f"With {path} the index would pass {limits.max_passages} passages, the limit.",
                "Index it in another session.",
            )
        self._passages_left -= len(document["passages"])
        self._read.append((file, document["passages"]))
        self._warnings += [{"path": path, "message": text} for text in document["warnings"]]

    def _commit(self) -> None:
        self._index.file.stat()  # SQLite would go on writing to a file that has been deleted.
        if not self._read:
            return
        size = sum(len(text) for _, passages in self._read for text, *_ in passages)
        self._call.files.quota.charge(3 * size)  # The text, its words, and their index.
        with self._index.writing():
            for file, passages in self._read:
                self._index.put(file, passages)
        self._counts["indexed"] += len(self._read)
        self._read = []

    def _fail(self, path: str, error: LabrackError) -> None:
        reason = error.details.get("reason", error.code)
        self._failed.append({"path": path, "reason": reason, "message": str(error)})

    def _report(self) -> dict[str, Any]:
        report: dict[str, Any] = {**self._counts, "failed": self._failed}
        if self._warnings:
            report["warnings"] = self._warnings
        if self._skipped:
            report["skipped"] = {
                "count": len(self._skipped),
                "paths": self._skipped[:SKIPPED_SHOWN],
                "note": f"From a folder, only these are read: {' '.join(READERS)}.",
            }
        return report | {name: self._index.count(name) for name in ("files", "passages")}


def _is_readable(entry: Entry) -> bool:
    try:
        split_path(entry.path)  # Sandboxed code can make names that no path may hold.
    except freshness.MISSING_FILE:
        return False
    return entry.kind == "file" and suffix_of(entry.path) in READERS
