"""A session's files. Every host-side access to them goes through `SessionFiles`."""

import hashlib
import io
import itertools
import os
import posixpath
import secrets
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TextIO

from labrack_shared.entries import Entry, Mount, Watcher
from labrack_shared.errors import (
    Conflict,
    Forbidden,
    InvalidInput,
    NotFound,
    OutsideSession,
)
from labrack_shared.pages import page_of
from labrack_shared.paths import LAB, leaves_session, normal_path, split_mount, split_path
from labrack_shared.storage import confine
from labrack_shared.storage.quota import Quota
from labrack_shared.storage.sizes import disk_usage
from labrack_shared.text import read_text

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

CHUNK_BYTES = 1 << 20
MAX_LISTED = 1_000_000


@dataclass(frozen=True)
class SessionFiles:
    """Paths are the user's own. In the session no link is ever followed.

    They can be changed only where there is a `watcher`, which `Workspaces.open` provides.
    """

    root: Path
    """For mounting in a sandbox. Never open a path below it directly."""
    staging: Path
    quota: Quota
    owner: int | None = None
    """The uid that must own what is made here, where that is not labrack's own."""
    watcher: Watcher | None = None
    watches_reads: bool = True
    mounts: Mapping[str, Mount] = field(default_factory=dict)
    """What the caller may read beside the session, by `paths.LAB` and the like."""
    scratch: Callable[[], Path] | None = None
    """Gives a folder for private names. By default that is `staging`."""

    def unwatched(self) -> "SessionFiles":
        """The same files, for reads that are no input of the call."""
        return replace(self, watches_reads=False)

    def open(self, path: str) -> BinaryIO:
        if mount := self._mount_of(path):
            file, entry = mount.open(normal_path(path))
            try:
                self._note_read(entry)
            except BaseException:
                file.close()
                raise
            return file
        with self._parent_of(path) as (parent, name, path):
            # Without O_NONBLOCK, opening a planted pipe would wait for ever.
            descriptor = os.open(name, confine.READ_FLAGS, dir_fd=parent)
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            os.close(descriptor)
            confine.require_file(path, status.st_mode)
        self._note_read(Entry.of(path, status))
        return open(descriptor, "rb")

    @contextmanager
    def open_text(self, path: str, newline: str | None = None) -> Iterator[TextIO]:
        """A file as text, however it was saved, gzipped or not."""
        with self.open(path) as file, read_text(file, path, newline) as text:
            yield text

    @contextmanager
    def pinned(self, path: str) -> Iterator[Path]:
        """A private name for a file, to hand to a program or a library that opens paths itself."""
        with tempfile.TemporaryDirectory(
            dir=self.scratch() if self.scratch else self.staging
        ) as at:
            yield self.pin(path, Path(at, posixpath.basename(normal_path(path)) or "file"))

    def pin(self, path: str, target: Path) -> Path:
        """Link a file to `target` in labrack's own folders. Only read it: it is no copy.

        The link is a hard one, but symbolic for a lab folder's file.
        """
        if mount := self._mount_of(path):
            self._note_read(mount.pin(normal_path(path), target))
            return target
        with self._parent_of(path) as (parent, name, path):
            confine.require_file(path, os.lstat(name, dir_fd=parent).st_mode)
            os.link(name, target, src_dir_fd=parent, follow_symlinks=False)
        status = target.lstat()
        if not stat.S_ISREG(status.st_mode):
            target.unlink()
            confine.require_file(path, status.st_mode)
        self._note_read(Entry.of(path, status))
        return target

    def stat(self, path: str) -> Entry:
        if mount := self._mount_of(path):
            entry = mount.stat(normal_path(path))
        elif not split_path(path):
            try:
                return Entry.of("", self.root.stat())
            except FileNotFoundError:  # A session that does not exist yet has no files.
                return Entry("", "folder", 0, 0, (0, 0, 0))
        else:
            with self._parent_of(path) as (parent, name, path):
                entry = Entry.of(path, os.lstat(name, dir_fd=parent))
        if self.watcher and self.watches_reads and entry.kind == "file":
            self.watcher.examined(entry)
        return entry

    def exists(self, path: str) -> bool:
        try:
            self.unwatched().stat(path)
        except NotFound:
            return False
        return True

    def entries(self, path: str = "", limit: int | None = None) -> list[Entry]:
        """What one folder holds, by name. Past `limit`, which of them are given is arbitrary."""
        if mount := self._mount_of(path):
            path = normal_path(path)
            return list(mount.stat_each(f"{path}/{n}" for n in sorted(mount.names(path, limit))))
        parts, found = split_path(path), []
        if not parts and not self.root.exists():
            return []
        with confine.open_folder(self.root, parts) as folder, os.scandir(folder) as listing:
            for name in sorted(entry.name for entry in itertools.islice(listing, limit)):
                with suppress(FileNotFoundError, PermissionError):
                    found.append(Entry.of("/".join([*parts, name]), os.lstat(name, dir_fd=folder)))
        return found

    def walk(self, path: str = "") -> Iterator[Entry]:
        """Everything below a folder, each folder before its content."""
        if mount := self._mount_of(path):
            yield from mount.stat_each(mount.below(normal_path(path)))
            return
        for entry in self.entries(path):
            yield entry
            if entry.kind == "folder":
                try:
                    yield from self.walk(entry.path)
                except (NotFound, InvalidInput, OutsideSession):
                    continue  # Gone, swapped, or beyond what a path can name.

    def page(
        self, path: str, offset: int, recursive: bool = False, *, folders_first: bool = False
    ) -> tuple[Iterator[Entry], int]:
        """`entries` or `walk` from an offset on, and their number. Only the entries that are taken
        are examined. `folders_first` is for one folder, and has no effect in a lab folder."""
        if mount := self._mount_of(path):
            return mount.page(normal_path(path), offset, recursive, folders_first=folders_first)
        return page_of(self.root, split_path(path), offset, recursive, folders_first)

    def output_path(self, path: str) -> str:
        """Where a file written under this name is found. Only for a reader is that elsewhere."""
        return normal_path(path)

    def recorded_path(self, path: str) -> str:
        """What the call's step names the caller's path. Only for a reader do the two differ."""
        return path

    def callers_path(self, recorded: str) -> str:
        """The inverse of `recorded_path`."""
        return recorded

    def draft(self, path: str) -> "Draft":
        """A file in the making, for callers that cannot use `write`."""
        self.prepare(path)
        return Draft(self, path)

    def prepare(self, path: str) -> Watcher:
        """Refuse a path that cannot be written. Otherwise make the session, if it is new."""
        (watcher := self._before_change(path)).prepare()
        return watcher

    @contextmanager
    def write(self, path: str) -> Iterator[BinaryIO]:
        """Write a file within the quota. It appears whole when the block ends, or not at all."""
        with self.draft(path) as draft:
            buffered = io.BufferedWriter(draft, CHUNK_BYTES)
            yield buffered
            if not buffered.closed:
                buffered.flush()
            draft.commit()

    def save(self, path: str, content: str | bytes) -> str:
        """Write a whole file, and return its path as replies spell it."""
        with self.write(path) as file:
            file.write(content.encode() if isinstance(content, str) else content)
        return self.output_path(path)

    def copy_in(self, source: Path, path: str, *, replace: bool = True) -> str:
        """Copy a file that labrack made elsewhere into the session.

        With `replace=False` it raises `Conflict` if the name is taken, even just now.
        """
        with source.open("rb") as original, self.draft(path) as draft:
            shutil.copyfileobj(original, draft, CHUNK_BYTES)
            return draft.commit(replace=replace)

    def move_in(
        self,
        source: Path,
        path: str,
        sha256: str | None = None,
        *,
        replace: bool = True,
        executable: bool = False,
    ) -> str:
        """Move a file here from the session's own state, where the quota has counted it."""
        watcher = self.prepare(path)
        source.chmod(0o755 if executable else 0o644)
        if self.owner is not None:
            os.chown(source, self.owner, self.owner)
        status = source.lstat()
        with self._parent_of(path, create=True) as (parent, name, path):
            replaced = _bytes_at(parent, name)
            with watcher.changing(path, "replace" if replace else "create"):
                try:
                    (os.replace if replace else os.link)(source, name, dst_dir_fd=parent)
                except FileExistsError:
                    raise name_taken(path) from None
                source.unlink(missing_ok=True)
            os.fsync(parent)
        self.quota.note_change(freed=replaced)
        watcher.wrote(Entry.of(path, status), sha256)
        return path

    def delete(self, path: str) -> None:
        """Remove a file, a link or a whole folder."""
        watcher = self._before_change(path)
        trash = self.staging / f"deleted-{secrets.token_hex(8)}"
        with self._parent_of(path) as (parent, name, path):
            is_folder = stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode)
            freed = _bytes_at(parent, name)
            self.quota.note_change()
            if is_folder:
                confine.unlock_to_remove(self.root, path)
            with watcher.changing(path, "delete"):
                if is_folder:  # No folder is made for it: on a full disk that would fail.
                    os.rename(name, trash, src_dir_fd=parent)
                else:
                    os.unlink(name, dir_fd=parent)
        watcher.deleted(path)
        if is_folder:
            freed = disk_usage([trash])
            confine.remove_tree(trash)
        self.quota.note_change(freed=freed)

    def _before_change(self, path: str) -> Watcher:
        """Every write and deletion passes here first."""
        require_in_session(path)
        _file_parts(path)
        if self.watcher is None:
            raise Forbidden("The session is open for reading only.")
        return self.watcher

    def _mount_of(self, path: str) -> Mount | None:
        if not path.startswith("/") or not (name := split_mount(path)[0]):
            return None
        if name not in self.mounts:
            raise leaves_session(path)
        return self.mounts[name]

    def _note_read(self, entry: Entry) -> None:
        if self.watcher and self.watches_reads:
            self.watcher.read(entry)

    @contextmanager
    def _parent_of(self, path: str, create: bool = False) -> Iterator[tuple[int, str, str]]:
        """The descriptor of a path's folder, its last part, and its normal spelling."""
        *folders, name = parts = _file_parts(path)
        path = "/".join(parts)
        with (
            confine.open_folder(
                self.root, folders, create=create, owner=self.owner, wanted=path
            ) as parent,
            confine.translating_errors(path, parent),
        ):
            yield parent, name, path


class Draft(io.RawIOBase):
    """A file that stays out of the session until `commit`. Use it in a `with` block."""

    def __init__(self, files: SessionFiles, path: str) -> None:
        self._files, self._path = files, path
        self._descriptor, name = tempfile.mkstemp(dir=files.staging)
        self._temporary = Path(name)
        self._digest = hashlib.sha256()
        self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        self._files.quota.charge(size)
        self._digest.update(rest)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]
        self.size += size
        return size

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()

    def commit(
        self, path: str | None = None, *, replace: bool = True, executable: bool = False
    ) -> str:
        """Put the file in the session. After a `Conflict`, another `path` can be tried."""
        os.fsync(self._descriptor)
        if not self._temporary.exists():
            raise Conflict(f"The session was deleted while {self._path!r} was being written.")
        return self._files.move_in(
            self._temporary, path or self._path, self.sha256, replace=replace, executable=executable
        )

    def __exit__(self, *_: object) -> None:
        # Not in `close`: a text wrapper closes what it wraps, before the commit.
        self.close()
        os.close(self._descriptor)
        self._temporary.unlink(missing_ok=True)


def require_in_session(path: str) -> None:
    """For a path that is to be changed."""
    if split_mount(path)[0] == LAB:
        raise Forbidden("Lab folders are read-only.", "Use a relative path, in the session.")
    split_path(path)


def name_taken(path: str) -> Conflict:
    return Conflict(f"{path!r} exists already.", "Choose another name.")


def _bytes_at(folder: int, name: str) -> int:
    try:
        return 512 * os.lstat(name, dir_fd=folder).st_blocks
    except FileNotFoundError:
        return 0


def _file_parts(path: str) -> list[str]:
    parts = split_path(path)
    if not parts:
        raise InvalidInput(f"The path {path!r} is the session's folder itself.", "Name a file.")
    return parts
