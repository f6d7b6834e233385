"""A job's inputs, kept in its folder as they were when it was submitted.

    files/      each input at its own path: a hard link, or a copy if it was open for writing
    files.json  each input's state, as the history names it

A hard link keeps a file's content, since labrack gives a path a new inode before it changes it.
An input from outside the session is read in place, and the job fails if it has changed.
"""

import hashlib
import os
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Self

from labrack_shared.entries import Entry
from labrack_shared.errors import (
    Conflict,
    InvalidInput,
    NotFound,
    OutsideSession,
    raise_if_cancelled,
)
from labrack_shared.files import CHUNK_BYTES, SessionFiles
from labrack_shared.paths import is_outside
from labrack_shared.storage.confine import remove_tree
from labrack_shared.storage.open_files import is_being_written, shows_writers
from labrack_shared.storage.records import read_record, write_record
from labrack_shared.workspace.hashes import LARGE_BYTES, Hashes
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import FileState, version_of_status, version_text

NO_FILE = (NotFound, InvalidInput, OutsideSession)


class JobInputs:
    """The files that are kept for one job. It has none if the folder does not exist."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def keep(cls, session: Session, paths: Iterable[str], cancelled: threading.Event) -> Self:
        """Keep these files as they are now, until `move_to` or `release`. It may take long."""
        session.prepare()
        self = cls(Path(tempfile.mkdtemp(dir=session.files.staging)))
        try:
            self.root.mkdir()
            hashes, states, in_place = Hashes(session, cancelled), [], {}
            for path in paths:
                with suppress(*NO_FILE, PermissionError):  # The job then finds the same.
                    if not is_outside(path):
                        states.append(self._keep(session, path, hashes, cancelled))
                    elif (entry := session.files.stat(path)).kind == "file":
                        in_place[path] = version_text(entry)
            self._copy_folder_times(session.files, states)
            record = {"files": [state.model_dump() for state in states], "in_place": in_place}
            write_record(self.folder / "files.json", record)
        except BaseException:
            self.release()
            raise
        return self

    @property
    def root(self) -> Path:
        return self.folder / "files"

    @cached_property
    def states(self) -> dict[str, FileState]:
        listed = (read_record(self.folder / "files.json") or {}).get("files", ())
        return {state["path"]: FileState.model_validate(state) for state in listed}

    @cached_property
    def in_place(self) -> dict[str, str]:
        """The version of each input from outside the session."""
        return dict((read_record(self.folder / "files.json") or {}).get("in_place", {}))

    def same_as(self, other: "JobInputs") -> bool:
        mine, theirs = self.states, other.states
        return (mine.keys(), self.in_place) == (theirs.keys(), other.in_place) and all(
            state.content == theirs[path].content for path, state in mine.items()
        )

    def require_intact(self, path: str) -> None:
        """A link is no protection from a writer that labrack does not know of."""
        if state := self.states.get(path):
            with (self.root / path).open("rb") as content:
                status = os.fstat(content.fileno())
                # Not by its inode, which a copy does not have. A new time alone may be a `touch`.
                if state.version.endswith(f"_{status.st_size}_{status.st_mtime_ns}"):
                    return
                if hashlib.file_digest(content, "sha256").hexdigest() != state.sha256:
                    raise Conflict(
                        f"{path!r} was changed in place after the job was submitted.",
                        "Start the job again once nothing writes to the file.",
                    )

    def add_to(self, step: dict[str, Any]) -> dict[str, Any]:
        """A step from `hand_over` that names these states, which it could not hash later on."""
        inputs = {(file["path"], file["version"]): file for file in step["inputs"]}
        written = {(file["path"], file["version"]) for file in step["outputs"]}
        for state in self.states.values():
            if (key := (state.path, state.version)) not in written:
                inputs[key] = inputs.get(key, {}) | state.model_dump()
        return step | {"inputs": list(inputs.values())}

    def move_to(self, folder: Path) -> None:
        JobInputs(folder).release()  # Those of an attempt that a crash cut short.
        self.folder.rename(folder)

    def release(self) -> None:
        if self.folder.exists():
            remove_tree(self.folder)

    def _keep(
        self, session: Session, path: str, hashes: Hashes, cancelled: threading.Event
    ) -> FileState:
        files = session.files
        target = self.root / files.stat(path).path
        target.parent.mkdir(parents=True, exist_ok=True)
        with files.pin(path, target).open("rb") as content:
            state = FileState.of(Entry.of(path, os.fstat(content.fileno())))
            # Where every file seems so, as on NFS, large ones are left to `require_intact`.
            worth_a_copy = state.size < LARGE_BYTES or shows_writers(session.store.folder.parent)
            if worth_a_copy and is_being_written(content.fileno()):
                target.unlink()
                files.quota.charge(state.size)
                return _copy(content, target, state, cancelled)
            state.sha256 = hashes.of(content.fileno(), state.size, state.version)
        return state

    def _copy_folder_times(self, files: SessionFiles, states: list[FileState]) -> None:
        """A cache, such as Nextflow's, may go by them."""
        for folder in {parent for state in states for parent in PurePosixPath(state.path).parents}:
            with suppress(*NO_FILE):
                moment = files.stat(str(folder)).version[2]
                os.utime(self.root / folder, ns=(moment, moment))


def _copy(
    source: BinaryIO, target: Path, state: FileState, cancelled: threading.Event
) -> FileState:
    before, digest = os.fstat(source.fileno()), hashlib.sha256()
    with target.open("xb") as copy:
        # No further than its size, since its writer may never stop.
        while chunk := source.read(min(state.size - copy.tell(), CHUNK_BYTES)):
            raise_if_cancelled(cancelled)
            digest.update(chunk)
            copy.write(chunk)
    os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))
    if version_of_status(os.fstat(source.fileno())) != state.version:
        # It changed meanwhile, so the copy is a state that no other step knows.
        state = FileState.of(Entry.of(state.path, target.stat()))
    state.sha256 = digest.hexdigest()
    return state
