"""What a pipeline may have of a lab folder's content. No file is opened."""

import hashlib
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from labrack_hpc.pipelines.lab_paths import lab_path
from labrack_hpc.pipelines.names import SAFE_NAME, WILDCARD, matches
from labrack_shared import Entry, InvalidInput, LabFolders, LimitExceeded, NotFound
from labrack_shared.files import MAX_LISTED
from labrack_shared.paths import MAX_DEPTH

FEW_FILES = 500
# Nextflow resolves an input's links, and writes the real path into a script with these unescaped.
UNESCAPED = re.compile(r"[$*?\[{\\\x00-\x1f\x7f\ud800-\udfff]")


@dataclass(slots=True)
class Item:
    """A file or a folder."""

    path: str
    real: str
    version: str
    """Differs once it, or anything in it, has changed."""
    modified: float
    files: int = 1
    content: list["Item"] | None = None
    """None for a file, and for a large folder that `is_whole`."""
    is_whole: bool = True
    """Nothing in it has to be left out or renamed, so one link can stand for it."""


@dataclass
class LabListing:
    lab: LabFolders
    used: set[str] = field(default_factory=set)
    """The lab folders in which the items really are."""
    left_out: set[str] = field(default_factory=set)
    is_writable: bool = False
    """Whether labrack's account could change an item, or write beside one."""
    _may_enter: dict[str, bool] = field(default_factory=dict)
    _seen: int = 0

    def item(self, path: str) -> Item:
        if UNESCAPED.search(real := str(self.lab.on_disk(path))):
            raise InvalidInput(
                f"Nextflow cannot read {path!r} in place, since its path on the disk has one of "
                "$ * ? [ { \\ or a control character.",
                "Rename it, or file_copy it into the session.",
            )
        if (item := self._item(path, real, ())) is None:
            raise NotFound(f"{path!r} is gone, or labrack may not read it.")
        return item

    def _item(self, path: str, real: str, above: tuple[str, ...]) -> Item | None:
        self._seen += 1
        if self._seen > MAX_LISTED:
            too_many = f"A run's lab folders hold at most {MAX_LISTED:,} files."
            raise LimitExceeded(too_many, "Give a folder within them, or a pattern.")
        with suppress(OSError):
            status = os.lstat(real)
            if stat.S_ISLNK(status.st_mode):
                if UNESCAPED.search(real := os.path.realpath(real, strict=True)):
                    return None
                status = os.lstat(real)
            if stat.S_ISREG(status.st_mode) and self._enter(real.rpartition("/")[0]):
                self.is_writable = self.is_writable or os.access(real, os.W_OK)
                version = f"{real}\0{status.st_size}\0{status.st_mtime_ns}"
                return Item(path, real, version, status.st_mtime)
            is_new = real not in above and len(above) < MAX_DEPTH
            if stat.S_ISDIR(status.st_mode) and is_new and self._enter(real):
                return self._folder(path, real, status.st_mtime, (*above, real))
        return None

    def _folder(self, path: str, real: str, modified: float, above: tuple[str, ...]) -> Item:
        names = set(os.listdir(real))
        closed = names & self.lab.hidden_in(Path(real))
        content, digest, is_whole = [], hashlib.sha256(), not closed
        for name in sorted(names - closed):
            is_safe, inner = SAFE_NAME.fullmatch(name), f"{path}/{name}"
            is_usable = is_safe or not UNESCAPED.search(name)
            if item := is_usable and self._item(inner, f"{real}/{name}", above):
                content.append(item)
                digest.update(f"{inner}\0{item.version}\0".encode())
            else:
                self.left_out.add(inner)
            is_whole = bool(is_whole and is_safe and item and item.is_whole)
        newest = max([modified, *(item.modified for item in content)])
        files = sum(item.files for item in content)
        kept = None if is_whole and files > FEW_FILES else content
        return Item(path, real, digest.hexdigest(), newest, files, kept, is_whole)

    def _enter(self, folder: str) -> bool:
        if (may_read := self._may_enter.get(folder)) is None:
            may_read = self._may_enter[folder] = self.lab.may_read(Path(folder))
            if may_read and (path := lab_path(Path(folder), self.lab.roots.items())):
                self.used.add(path.split("/")[2])
                self.is_writable = self.is_writable or os.access(folder, os.W_OK)
        return may_read

    def matching(self, pattern: str) -> Iterator[Entry]:
        """For a pattern without braces. What it cannot look into is noted as left out."""
        top = posixpath.dirname(WILDCARD.split(pattern)[0])
        parts = pattern[len(top) + 1 :].split("/")
        with suppress(NotFound):  # Of a pattern's alternatives, some may match nothing.
            yield from (e for e in self._below(top, parts) if matches(e.path, [pattern]))

    def _below(self, folder: str, parts: list[str]) -> Iterator[Entry]:
        """Only the folders that these parts can lead into are listed."""
        (part, *rest), lab = parts, self.lab
        is_deep = "**" in part
        if is_deep:
            paths = list(lab.below(folder))
        elif WILDCARD.search(part):
            paths = [
                f"{folder}/{name}" for name in sorted(lab.names(folder)) if matches(name, [part])
            ]
        else:
            paths = [f"{folder}/{part}"] if part in lab.names(folder) else []
        for entry in list(lab.stat_each(paths)):
            if entry.kind == "unreadable" or (entry.kind == "link" and (rest or is_deep)):
                self.left_out.add(entry.path)
            if is_deep or not rest:
                yield entry
            elif entry.kind == "folder":
                yield from self._below(entry.path, rest)
