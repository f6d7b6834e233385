"""Bringing a session's index up to date with the files that the user names."""

import posixpath
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from labrack_research.documents import freshness
from labrack_research.documents.formats import FORMATS, check_size, suffix_of
from labrack_research.documents.index import READER, DocumentIndex, IndexedFile
from labrack_research.documents.pages import NEEDS_OCR, listed, warnings_about
from labrack_research.documents.readers import SUFFIXES, read_document, recognize_page
from labrack_research.documents.recognition import has_ocr, tesseract_for
from labrack_research.settings import Documents
from labrack_shared import Call, Entry, InvalidInput, SessionFiles, Worker
from labrack_shared.errors import Cancelled, LabrackError, LimitExceeded, TimedOut, Unavailable
from labrack_shared.paths import split_mount

COMMIT_SECONDS = 1
SKIPPED_SHOWN = 10
MAX_OCR_FAILURES = 3


class Indexer:
    """One call's work. What it has read is committed every second, and so outlasts a cancel."""

    def __init__(self, call: Call, index: DocumentIndex) -> None:
        self._call, self._index, self._limits = call, index, call.settings[Documents]
        self._files = call.files
        self._passages_left = 0
        self._is_time_limited = False
        self._read: list[tuple[IndexedFile, list[Any], bool]] = []
        self._counts = {"indexed": 0, "unchanged": 0, "removed": 0}
        self._failed: list[dict[str, Any]] = []
        self._warnings: list[dict[str, str]] = []
        self._skipped: list[str] = []

    def run(self, paths: Sequence[str]) -> dict[str, Any]:
        index = self._index
        self.mark_outdated()
        index.keep_lab_folders({folder.name for folder in self._call.settings.files.folders})
        known = index.files()
        fresh = freshness.check_all(index, self._files)
        left = index.files()
        removed = known.keys() - left.keys()
        self._counts["removed"] = len(removed)
        entries = {entry.path: entry for path in paths for entry in self._find(path, removed)}
        outdated = index.outdated("reader", "failed") + (index.outdated("ocr") if has_ocr() else [])
        fresh.difference_update(outdated)
        # A file that changed stays in the index, whether or not it is named again.
        entries |= self._present(sorted({*left, *outdated} - fresh - entries.keys()))
        self._counts["unchanged"] = len(entries.keys() & fresh)
        to_read = [entry for entry in entries.values() if entry.path not in fresh]
        return self._read_all(to_read, self._limits.seconds, self._forget)

    def update(self, seconds: int | None = None) -> dict[str, Any]:
        """Read the outdated files. Given `seconds`, only those that take no longer and no OCR."""
        self._files = self._files.unwatched()  # The caller did not ask for these.
        self._is_time_limited = seconds is not None
        entries = self._present(self._index.outdated("reader")).values()
        to_read = sorted(entries, key=lambda entry: entry.size)
        return self._read_all(to_read, seconds or self._limits.seconds, self._keep_old)

    def mark_outdated(self) -> bool:
        """Note what an earlier reader read or missed. False if that has been done."""
        index = self._index
        if index.meta("reader") == READER:
            return False
        missed = list(self._missed())
        with index.writing():
            if is_due := index.meta("reader") != READER:
                index.outdate_all()
                for path in missed:
                    index.set_outdated(path, "reader")
                index.set_meta("reader", READER)
        return is_due

    def _missed(self) -> Iterator[str]:
        """Documents that were there when, by the history, they or their folder were indexed."""
        asked: dict[str, float] = {}
        for step in self._call.session.history.steps():
            if step.tool == "document_index" and isinstance(step.arguments.get("paths"), list):
                asked |= dict.fromkeys(map(str, step.arguments["paths"]), step.ended)
        files = self._files.unwatched()
        for path, ended in asked.items():
            with suppress(*freshness.MISSING_FILE, Unavailable):
                for entry in _files_at(files, path):
                    is_document = _is_readable(entry) and suffix_of(entry.path) in FORMATS
                    if is_document and entry.modified <= ended:
                        yield entry.path

    def _present(self, paths: Sequence[str]) -> dict[str, Entry]:
        entries = {}
        for path in paths:
            if entry := freshness.current_entry(self._files, path):
                entries[path] = entry
            else:
                self._index.remove(path)
        return entries

    def _read_all(
        self, entries: list[Entry], seconds: int, on_failure: Callable[[str, LabrackError], None]
    ) -> dict[str, Any]:
        call, limits, began = self._call, self._limits, time.monotonic()
        self._passages_left = limits.max_passages - self._index.count("passages")
        with Worker(call.scratch, seconds, limits.memory, call.cancelled) as worker:
            commit_at = began + COMMIT_SECONDS
            for done, entry in enumerate(entries):
                call.raise_if_cancelled()
                if self._is_time_limited and time.monotonic() > began + seconds:
                    break
                try:
                    self._read_file(worker, entry)
                except Cancelled:
                    raise
                except LabrackError as error:
                    self._fail(entry.path, error)
                    on_failure(entry.path, error)
                if time.monotonic() > commit_at:
                    self._commit()
                    call.progress("Reading documents", done + 1, len(entries))
                    commit_at = time.monotonic() + COMMIT_SECONDS
        self._commit()
        return self._report()

    def _forget(self, path: str, error: LabrackError) -> None:
        self._index.remove(path)
        if error.details.get("reason") == "scanned" and not has_ocr():
            self._index.set_outdated(path, "ocr")

    def _keep_old(self, path: str, error: LabrackError) -> None:
        """Nobody reads an update's report, so a file does not leave the index in one."""
        if self._is_time_limited and isinstance(error, TimedOut):
            return
        if self._index.count_passages(path):
            self._index.set_outdated(path, "failed")
        else:
            self._forget(path, error)

    def _find(self, path: str, removed: set[str]) -> Iterator[Entry]:
        try:
            is_folder = self._files.stat(path).kind == "folder"
            for entry in _files_at(self._files, path):
                if not is_folder or _is_readable(entry):
                    yield entry
                else:
                    self._skipped.append(entry.path)
        except (*freshness.MISSING_FILE, Unavailable) as error:
            # Naming a deleted file is a way to take it out of the index.
            folder = f"{posixpath.normpath(path)}/"
            if not any(f"{gone}/".startswith(folder) for gone in removed):
                self._fail(path, error)

    def _read_file(self, worker: Worker, entry: Entry) -> None:
        path, limits = entry.path, self._limits
        check_size(path, entry.size, limits.max_file)
        # Hashed before it is read, so that a write in between shows as a change later.
        file = freshness.identify(self._files, path)
        pinned = self._files.pin(path, self._call.scratch / "document")
        run = partial(worker.run, f"Reading {path}", file=pinned.name, name=path)
        try:
            document = run(read_document, max_passages=limits.max_passages)
            problems = dict(document["problems"])
            scanned = [page for page, problem in problems.items() if problem in NEEDS_OCR]
            awaits_ocr = bool(scanned)
            if scanned and has_ocr():
                if self._is_time_limited:
                    raise TimedOut(f"{path} needs OCR.")
                awaits_ocr = not self._recognize(run, path, scanned, document, problems)
        finally:
            pinned.unlink(missing_ok=True)
        passages, warnings = document["passages"], document["warnings"] + warnings_about(problems)
        if not passages:
            raise _no_text(path, warnings, bool(scanned), set(problems.values()))
        added = len(passages) - self._index.count_passages(path)
        if added > self._passages_left:
            raise LimitExceeded(
                f"With {path} the index would pass {limits.max_passages} passages, the limit.",
                "Index it in another session.",
            )
        self._passages_left -= added
        self._read.append((file, passages, awaits_ocr))
        self._warnings += [{"path": path, "message": text} for text in warnings]

    def _recognize(
        self,
        run: Callable[..., Any],
        path: str,
        pages: list[int],
        document: dict[str, Any],
        problems: dict[int, str | None],
    ) -> bool:
        """Read these pages by OCR, in place of what text they had. False if Tesseract never ran."""
        self._commit()  # This takes long, and the files before it need not wait.
        limit, read, refusals = self._limits.max_ocr_pages, {}, 0
        if len(pages) > limit:
            document["warnings"].append(f"OCR read only {limit} pages, the limit. Split the file.")
        for done, page in enumerate(pages[:limit]):
            self._call.progress(f"Reading {path} by OCR", done, len(pages[:limit]))
            try:
                found = run(recognize_page, number=page, tesseract=tesseract_for(self._call))
            except Cancelled:
                raise
            except LabrackError as error:
                refusals += isinstance(error, Unavailable)
                document["warnings"].append(f"OCR failed on page {page}. {error.message}")
                if len(document["warnings"]) > MAX_OCR_FAILURES:
                    break
            else:
                read[page], problems[page] = found["passages"], found["problem"]
        passages = [passage for passage in document["passages"] if passage[1]["page"] not in read]
        document["passages"] = passages + [passage for new in read.values() for passage in new]
        if by_ocr := {place["page"] for _, place, _ in document["passages"] if "ocr" in place}:
            document["warnings"].append(f"Pages read by OCR, which may misread: {listed(by_ocr)}.")
        return bool(read) or not refusals

    def _commit(self) -> None:
        self._index.file.stat()  # SQLite would go on writing to a file that has been deleted.
        if not self._read:
            return
        size = sum(len(text) for _, passages, _ in self._read for text, *_ in passages)
        self._call.files.quota.charge(3 * size)  # The text, its words, and their index.
        with self._index.writing():
            for file, passages, awaits_ocr in self._read:
                self._index.put(file, passages)
                if awaits_ocr:
                    self._index.set_outdated(file.path, "ocr")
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
                "note": f"From a folder, only these are read: {' '.join(SUFFIXES)}.",
            }
        return report | {name: self._index.count(name) for name in ("files", "passages")}


def _files_at(files: SessionFiles, path: str) -> Iterator[Entry]:
    """A file, or all below a folder but the hidden ones: .git, macOS's ._ and Office's ~$."""
    entry = files.stat(path)
    if entry.kind != "folder":
        yield entry
        return
    for inner in files.walk(path):
        below = f"/{inner.path.removeprefix(entry.path).lstrip('/')}"
        if inner.kind != "folder" and "/." not in below and "/~$" not in below:
            yield inner


def _no_text(path: str, warnings: list[str], is_scanned: bool, problems: set[Any]) -> InvalidInput:
    said = " ".join([f"{path} gave no text.", *warnings]) if warnings else f"{path} is empty."
    if not is_scanned:
        return InvalidInput(said, details={"reason": "broken" if any(problems) else "empty"})
    advice = "Look at it with document_read(image=true)."
    if not has_ocr():
        advice += " For OCR, ask the administrator to install Tesseract."
    return InvalidInput(said, advice, details={"reason": "scanned"})


def _is_readable(entry: Entry) -> bool:
    try:
        split_mount(entry.path)  # Sandboxed code can make names that no path may hold.
    except freshness.MISSING_FILE:
        return False
    return entry.kind == "file" and suffix_of(entry.path) in SUFFIXES
