"""A shared session's files as a reader has them.

A reader works in a session of their own, which has the shared one mounted. Their paths are turned
round, so that they name the shared files as every member does, and their own results as `/own/...`.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

from labrack_shared.entries import Entry, Watcher
from labrack_shared.errors import Forbidden, LabrackError
from labrack_shared.files import SessionFiles
from labrack_shared.paths import OWN, SESSIONS, StoredPath, leaves_session, normal_path, split_mount
from labrack_shared.workspace.changes import is_within
from labrack_shared.workspace.sessions import Session


class SessionMount:
    """A `Mount` of another session's files, below the folder `at`."""

    def __init__(self, session: Session, at: str) -> None:
        self.session, self.at = session, at
        self._files = session.files

    def inside(self, path: str) -> str:
        """The path in that session."""
        if not is_within(path, self.at):
            raise leaves_session(path)
        return StoredPath(path[len(self.at) + 1 :])

    def open(self, path: str) -> tuple[BinaryIO, Entry]:
        file = self._files.open(self.inside(path))
        return file, Entry.of(path, os.fstat(file.fileno()))

    def pin(self, path: str, target: Path) -> Entry:
        return Entry.of(path, self._files.pin(self.inside(path), target).lstat())

    def stat(self, path: str) -> Entry:
        return replace(self._files.stat(self.inside(path)), path=path)

    def names(self, path: str, limit: int | None = None) -> list[str]:
        entries = self._files.entries(self.inside(path), limit)
        return [entry.path.rpartition("/")[2] for entry in entries]

    def below(self, path: str) -> Iterator[str]:
        return (f"{self.at}/{entry.path}" for entry in self._files.walk(self.inside(path)))

    def page(
        self, path: str, offset: int, recursive: bool, *, folders_first: bool
    ) -> tuple[Iterator[Entry], int]:
        inside = self.inside(path)
        entries, total = self._files.page(inside, offset, recursive, folders_first=folders_first)
        return (replace(entry, path=f"{self.at}/{entry.path}") for entry in entries), total

    def stat_each(self, paths: Iterable[str]) -> Iterator[Entry]:
        for path in paths:
            with suppress(LabrackError):
                yield self.stat(path)


def shared_mount(files: SessionFiles) -> SessionMount | None:
    """The shared session, where a reader has opened these files for their results from it."""
    mount = files.mounts.get(SESSIONS)
    return mount if isinstance(mount, SessionMount) else None


@dataclass(frozen=True, kw_only=True)
class ReaderFiles(SessionFiles):
    """Its `root` is the shared session's. What is written goes to the reader's own."""

    own: SessionFiles
    shared: SessionMount

    @classmethod
    def over(cls, own: SessionFiles, shared: SessionMount) -> Self:
        same = {part.name: getattr(own, part.name) for part in fields(SessionFiles)}
        same["root"] = shared.session.files.root
        return cls(**same, own=own, shared=shared)

    def unwatched(self) -> SessionFiles:
        return self.over(self.own.unwatched(), self.shared)

    def recorded_path(self, path: str) -> str:
        mount, parts = split_mount(path)
        if mount not in ("", OWN):
            return path
        return StoredPath("/".join(parts if mount else [self.shared.at, *parts]))

    def callers_path(self, recorded: str) -> str:
        if is_within(recorded, self.shared.at):
            return str(self.shared.inside(recorded))
        return recorded if recorded.startswith("/") else f"{OWN}/{recorded}".removesuffix("/")

    def output_path(self, path: str) -> str:
        return self.callers_path(normal_path(self._own_path(path)))

    def open(self, path: str) -> BinaryIO:
        return self.own.open(self.recorded_path(path))

    def pin(self, path: str, target: Path) -> Path:
        return self.own.pin(self.recorded_path(path), target)

    def stat(self, path: str) -> Entry:
        return self._shown(self.own.stat(self.recorded_path(path)))

    def entries(self, path: str = "", limit: int | None = None) -> list[Entry]:
        return list(map(self._shown, self.own.entries(self.recorded_path(path), limit)))

    def walk(self, path: str = "") -> Iterator[Entry]:
        return map(self._shown, self.own.walk(self.recorded_path(path)))

    def page(self, path: str, *more: Any, **options: Any) -> tuple[Iterator[Entry], int]:
        entries, total = self.own.page(self.recorded_path(path), *more, **options)
        return map(self._shown, entries), total

    def prepare(self, path: str) -> Watcher:
        return self.own.prepare(self._own_path(path))

    def move_in(self, source: Path, path: str, *more: Any, **options: Any) -> str:
        return self.callers_path(self.own.move_in(source, self._own_path(path), *more, **options))

    def delete(self, path: str) -> None:
        if not split_mount(path)[0]:
            raise Forbidden("A reader cannot delete a session's files.", "Ask its owner.")
        self.own.delete(self._own_path(path))

    def _own_path(self, path: str) -> str:
        return self.recorded_path(path) if split_mount(path)[0] else path

    def _shown(self, entry: Entry) -> Entry:
        return replace(entry, path=self.callers_path(entry.path))
