"""Many files that enter a session together, and taking them away from where they were.

A move is a second link, and then the removal of the first. So a crash at any moment loses nothing.
"""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple, Self

from labrack_shared.entries import Entry
from labrack_shared.errors import Conflict, InvalidInput, LabrackError
from labrack_shared.files import CHUNK_BYTES
from labrack_shared.paths import StoredPath
from labrack_shared.storage import confine
from labrack_shared.storage.open_files import is_being_written, shows_writers
from labrack_shared.workspace.changes import How
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.running_work import RunningWork
from labrack_shared.workspace.sessions import STAGED_COPY, Session
from labrack_shared.workspace.steps import FileState, Step, version_of_status, version_text
from labrack_shared.workspace.stored_files import status_of_each
from labrack_shared.workspace.workspace import Workspace

SYNCED_AT_ONCE = 32
CHANGED = "It changed while it was being copied."


class Staged(NamedTuple):
    path: str
    """At the source, as it is on the disk."""
    source: FileState
    draft: Path
    is_link: bool


class StagedFiles:
    """For a `with` block. Its methods block, and the session is as it was until `commit`."""

    def __init__(self, source: Session, target: Workspace, check: Callable[[], None]) -> None:
        self._source, self._target, self._check = source, target, check
        self._files = target.session.files
        self._files.quota.note_change()
        folder, self._in_use = Path(tempfile.mkdtemp(dir=self._files.staging)), ExitStack()
        self._in_use.enter_context(RunningWork(folder / "lock").joined())
        self._folder = folder.rename(folder.with_name(STAGED_COPY + folder.name))
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._in_use:
            confine.remove_tree(self._folder)

    def link(self, path: str, hashes: Hashes) -> Staged:
        """For a move among one user's sessions, which takes no room."""
        with self._source.files.open(StoredPath(path)) as file:
            self._require_closed(file.fileno())
            state = FileState.of(Entry.of(path, os.fstat(file.fileno())))
            state.sha256 = hashes.of(file.fileno(), state.size, state.version)
        try:
            draft = self._source.files.pin(StoredPath(path), self._next())
        except InvalidInput:  # Such as another user's file, placed here by hand.
            return self.copy(path, to_move=True)
        if version_of_status(draft.lstat()) != state.version:
            raise Conflict(CHANGED)
        return Staged(path, state, draft, is_link=True)

    def copy(self, path: str, *, to_move: bool) -> Staged:
        files, draft, digest = self._source.files, self._next(), hashlib.sha256()
        entry = files.stat(StoredPath(path))
        with files.open(StoredPath(path)) as file, draft.open("xb") as copy:
            if to_move:
                self._require_closed(file.fileno())
            while chunk := file.read(min(entry.size - copy.tell(), CHUNK_BYTES)):
                self._check()
                self._files.quota.charge(len(chunk))
                digest.update(chunk)
                copy.write(chunk)
            if version_text(files.stat(StoredPath(path))) != version_text(entry):
                raise Conflict(CHANGED)
            copy.flush()
            is_program = os.fstat(file.fileno()).st_mode & stat.S_IXUSR
            os.fchmod(copy.fileno(), 0o755 if is_program else 0o644)
            if (owner := self._files.owner) is not None:
                os.fchown(copy.fileno(), owner, owner)
        return Staged(path, FileState.of(entry, digest.hexdigest()), draft, is_link=False)

    def commit(
        self, files: Mapping[str, Staged], folders: Iterable[str], steps: Sequence[Step]
    ) -> None:
        """Keep what is at these paths, and put the files there, after the steps behind them."""
        step, root, owner = self._target.step, self._files.root, self._files.owner
        self._sync([file.draft for file in files.values() if not file.is_link])
        with step.changer.changing_each(dict.fromkeys(files, "replace")):
            self._check()
            if steps:
                self._target.history.append(*steps)
            for folder in folders:
                with confine.open_folder(root, _parts(folder), create=True, owner=owner):
                    pass
            for parent, paths in groupby(files, dirname):
                with confine.open_folder(root, _parts(parent), create=True, owner=owner) as at:
                    for path in paths:
                        entry = Entry.of(path, (staged := files[path]).draft.lstat())
                        with confine.translating_errors(path, at):
                            os.replace(staged.draft, basename(path), dst_dir_fd=at)
                        step.wrote(entry, staged.source.sha256)
                    os.fsync(at)

    def _sync(self, drafts: list[Path]) -> None:
        """Many at once, so that the disk flushes them together."""
        with ThreadPoolExecutor(SYNCED_AT_ONCE) as threads:
            for start in range(0, len(drafts), SYNCED_AT_ONCE):
                self._check()
                list(threads.map(_sync, drafts[start : start + SYNCED_AT_ONCE]))

    def _next(self) -> Path:
        self._count += 1
        return self._folder / str(self._count)

    def _require_closed(self, descriptor: int) -> None:
        """Its writer would go on in another session, or in a file that is gone."""
        if shows_writers(self._source.store.folder.parent) and is_being_written(descriptor):
            raise Conflict("It is open for writing.", "Close it, or copy it.")


def remove_moved(source: Workspace, files: Iterable[Staged], folders: list[str]) -> dict[str, str]:
    """Remove the files that are still as they were copied, and the folders that this empties.

    Gives the files that stay, each with the reason.
    """
    root, staged = source.session.files.root, {file.path: file for file in files}
    staying = dict.fromkeys(staged, "It was copied, but has changed since, and so it stays.")

    def unchanged(paths: Iterable[str]) -> list[str]:
        found = status_of_each(root, paths)
        return [
            path for path, now in found if version_of_status(now) == staged[path].source.version
        ]

    how: dict[str, How] = {p: "move" if staged[p].is_link else "delete" for p in unchanged(staged)}
    with source.session.files.quota.changing(), source.step.changer.changing_each(how):
        for path in unchanged(how):
            try:
                confine.unlink_file(root, _parts(path))
            except LabrackError as error:
                staying[path] = f"It was copied, but it stays. {error.message}"
            else:
                del staying[path]
                source.step.deleted(path)
        for folder in filter(None, reversed(folders)):
            above = _parts(dirname(folder))
            with suppress(OSError, LabrackError), confine.open_folder(root, above) as parent:
                os.rmdir(basename(folder), dir_fd=parent)
    return staying


def _sync(draft: Path) -> None:
    with draft.open("rb") as file:
        os.fsync(file.fileno())


def _parts(path: str) -> list[str]:
    return path.split("/") if path else []
