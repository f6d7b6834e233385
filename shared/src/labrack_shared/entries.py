"""A file or a folder as it was seen; who is told of those, and who provides them from outside."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, Protocol

EntryKind = Literal["file", "folder", "link", "special", "unreadable"]
"""`unreadable` is for a listing's folder that the permissions on a lab's disk keep closed."""
KINDS: dict[int, EntryKind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


@dataclass(frozen=True)
class Entry:
    """A file or a folder, as it was when it was listed."""

    path: str
    kind: EntryKind
    size: int
    modified: float
    version: tuple[int, int, int]
    """Inode, size and time of the last write: it differs once the file is changed or replaced."""

    @classmethod
    def of(cls, path: str, status: os.stat_result) -> "Entry":
        kind = KINDS.get(stat.S_IFMT(status.st_mode), "special")
        size = status.st_size if kind == "file" else 0
        return cls(path, kind, size, status.st_mtime, (status.st_ino, size, status.st_mtime_ns))


class Watcher(Protocol):
    """Is told what one call does with the files, for the session's versions and history."""

    def read(self, entry: Entry) -> None: ...
    def examined(self, entry: Entry) -> None: ...
    def wrote(self, entry: Entry, sha256: str | None) -> None: ...
    def deleted(self, path: str) -> None: ...
    def prepare(self) -> None:
        """Before a file is written: makes the session if it is new."""

    def changing(
        self, path: str, how: Literal["create", "replace", "delete"]
    ) -> AbstractContextManager[None]:
        """Keeps what is at the path, and lets no other change of it begin within the block."""


class Mount(Protocol):
    """Read-only files from outside the session. Paths are whole, and in their normal spelling."""

    def open(self, path: str) -> tuple[BinaryIO, Entry]: ...

    def pin(self, path: str, target: Path) -> Entry: ...

    def stat(self, path: str) -> Entry: ...

    def names(self, path: str, limit: int | None = None) -> list[str]:
        """What a folder holds, in any order."""

    def below(self, path: str) -> Iterator[str]:
        """The paths of all below a folder, by name, each folder before its content."""

    def page(
        self, path: str, offset: int, recursive: bool, *, folders_first: bool
    ) -> tuple[Iterator[Entry], int]:
        """As `SessionFiles.page`."""

    def stat_each(self, paths: Iterable[str]) -> Iterator[Entry]:
        """Those of the paths that exist."""
