"""The lab's own folders, as one caller may read them at `/lab/NAME`.

A path is resolved first, and must end up within a folder of the caller's. It is then opened part by
part with no link followed, so a link that is swapped in between leads nowhere.
"""

import hashlib
import itertools
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from labrack_shared.entries import Entry
from labrack_shared.errors import (
    Forbidden,
    InvalidInput,
    LabrackError,
    LimitExceeded,
    NotFound,
    OutsideSession,
    Unavailable,
)
from labrack_shared.files import MAX_LISTED
from labrack_shared.identity import OPERATOR_GROUP
from labrack_shared.paths import LAB, MAX_DEPTH
from labrack_shared.settings import Settings
from labrack_shared.storage import confine

# Passing through a folder needs no right to list it, where the system can tell the two apart.
THROUGH_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
ENTER = os.R_OK | os.X_OK


class LabFolders:
    """A `Mount`. Its methods block, for as long as a network disk does."""

    def __init__(self, settings: Settings, groups: Collection[str]) -> None:
        self._settings = settings
        self._allowed = {
            folder.name: folder.path
            for folder in settings.files.folders
            if not set(folder.allowed_groups).isdisjoint(groups)
        }
        self.is_on_own_machine = OPERATOR_GROUP in groups and any(
            OPERATOR_GROUP in folder.allowed_groups for folder in settings.files.folders
        )
        """The caller has started labrack with `--folder`, so its paths are theirs to know."""

    @property
    def paths(self) -> list[str]:
        """The caller's folders, as `/lab/NAME`."""
        return [f"{LAB}/{name}" for name in sorted(self._allowed)]

    @property
    def configured(self) -> dict[str, Path]:
        """Where the settings say that each of them is, by its name. That may be through a link."""
        return dict(self._allowed)

    @cached_property
    def roots(self) -> dict[str, Path]:
        """Where each of them really is, by its name."""
        return {name: Path(os.path.realpath(path)) for name, path in self._allowed.items()}

    @cached_property
    def hidden(self) -> list[Path]:
        """What stays closed even within those: labrack's data, and others' lab folders."""
        others = (f.path for f in self._settings.files.folders if f.name not in self._allowed)
        closed = {Path(os.path.realpath(path)) for path in (self._settings.data_dir, *others)}
        return sorted(closed - set(self.roots.values()))

    def hidden_in(self, real: Path) -> set[str]:
        """The names in a folder that are not listed."""
        return {hidden.name for hidden in self.hidden if hidden.parent == real}

    def includes_those_of(self, groups: Collection[str]) -> bool:
        return LabFolders(self._settings, groups)._allowed.keys() <= self._allowed.keys()

    def on_disk(self, path: str) -> Path:
        """Where a path leads, for a program that reads in place. It may not exist."""
        name, _, rest = path.removeprefix(f"{LAB}/").partition("/")
        if name not in self.roots:
            advice = "file_list names the lab folders that you may read."
            raise NotFound(f"There is no lab folder {name!r}.", advice)
        real = Path(os.path.realpath(spelled := _as_on_disk(self.roots[name], rest)))
        if self.may_read(real):
            return real
        if not self.may_read(spelled):
            raise _missing(path)
        raise OutsideSession(
            f"{path!r} is a link, or is reached by one, that leaves the lab folders you may read.",
            "Ask the administrator to add the folder that it leads to.",
        )

    def may_read(self, real: Path) -> bool:
        """Of the folders that hold a resolved path, the innermost decides."""
        for folder in (real, *real.parents):
            if folder in self.hidden:
                return False
            if folder in self.roots.values():
                return True
        return False

    def open(self, path: str) -> tuple[BinaryIO, Entry]:
        confine.require_file(path, stat.S_IFDIR if path == LAB else stat.S_IFREG)
        with self._parent_of(path) as (parent, real):
            confine.require_file(path, os.lstat(real.name or ".", dir_fd=parent).st_mode)
            descriptor = os.open(real.name, confine.READ_FLAGS, dir_fd=parent)
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            os.close(descriptor)
            confine.require_file(path, status.st_mode)
        return open(descriptor, "rb"), _entry(path, real, status)

    def pin(self, path: str, target: Path) -> Entry:
        file, entry = self.open(path)
        file.close()
        target.symlink_to(self.on_disk(path))
        return entry

    def stat(self, path: str) -> Entry:
        if path == LAB and self._allowed:
            return Entry(LAB, "folder", 0, 0, (0, 0, 0))
        with self._parent_of(path) as (parent, real):
            return _entry(path, real, os.lstat(real.name or ".", dir_fd=parent))

    def names(self, path: str, limit: int | None = None) -> list[str]:
        if path == LAB and self._allowed:
            return list(self._allowed)[:limit]
        with self._listing(path) as (folder, real), os.scandir(folder) as listing:
            first = (entry.name for entry in itertools.islice(listing, limit))
            names = os.listdir(folder) if limit is None else list(first)
        closed = self.hidden_in(real)
        return [name for name in names if name not in closed] if closed else names

    def below(self, path: str) -> Iterator[str]:
        if path != LAB or not self._allowed:
            yield from self._below(path, ())
            return
        for folder in self.paths:
            yield folder
            with suppress(LabrackError):
                yield from self._below(folder, ())

    def page(
        self, path: str, offset: int, recursive: bool, *, folders_first: bool
    ) -> tuple[Iterator[Entry], int]:
        """By name alone, since only examining a link tells whether it leads to a folder."""
        if not recursive:
            names = sorted(self.names(path))
            return self.stat_each(f"{path}/{name}" for name in names[offset:]), len(names)
        paths = list(itertools.islice(self.below(path), MAX_LISTED + 1))
        if len(paths) > MAX_LISTED:
            message = f"{path!r} holds more than {MAX_LISTED:,} files and folders."
            raise LimitExceeded(message, "List one folder in it at a time.")
        return self.stat_each(paths[offset:]), len(paths)

    def stat_each(self, paths: Iterable[str]) -> Iterator[Entry]:
        for folder, inside in itertools.groupby(paths, lambda path: path.rpartition("/")[0]):
            if folder == LAB:
                yield from (self._followed(Entry(p, "unreadable", 0, 0, (0, 0, 0))) for p in inside)
                continue
            with suppress(LabrackError), self._listing(folder) as (descriptor, real):
                for path in inside:
                    name = path[len(folder) + 1 :]
                    with suppress(FileNotFoundError):
                        entry = _entry(path, f"{real}/{name}", os.lstat(name, dir_fd=descriptor))
                        if entry.kind == "folder" and not os.access(name, ENTER, dir_fd=descriptor):
                            entry = replace(entry, kind="unreadable")
                        yield self._followed(entry) if entry.kind == "link" else entry

    def whole(self, folder: str) -> Entry:
        """A folder with the size of all in it, and the time of the last change there."""
        top = self.stat(folder)
        size, latest = 0, top.version[2]
        for entry in self.stat_each(self.below(folder)):
            size, latest = size + entry.size, max(latest, entry.version[2])
        return Entry(folder, "folder", size, latest / 1e9, (top.version[0], size, latest))

    def _followed(self, entry: Entry) -> Entry:
        """What it leads to; or itself, if that is nowhere or out of reach."""
        try:
            found = self.stat(entry.path)
        except LabrackError:
            return entry
        is_closed = found.kind == "folder" and not os.access(self.on_disk(entry.path), ENTER)
        return replace(found, kind="unreadable") if is_closed else found

    def _below(self, path: str, above: tuple[Path, ...]) -> Iterator[str]:
        with self._listing(path) as (folder, real), os.scandir(folder) as listing:
            if real in above or len(above) == MAX_DEPTH:
                return  # A link has led back to a folder that it is in.
            may_hold = {entry.name: not entry.is_file(follow_symlinks=False) for entry in listing}
        for name in sorted(may_hold.keys() - self.hidden_in(real)):
            yield f"{path}/{name}"
            if may_hold[name]:
                with suppress(LabrackError):
                    yield from self._below(f"{path}/{name}", (*above, real))

    @contextmanager
    def _listing(self, path: str) -> Iterator[tuple[int, Path]]:
        with self._parent_of(path) as (parent, real):
            folder = os.open(real.name or ".", confine.FOLDER_FLAGS, dir_fd=parent)
            if not os.access(real.name or ".", ENTER, dir_fd=parent):
                os.close(folder)
                raise PermissionError
        try:
            yield folder, real
        finally:
            os.close(folder)

    @contextmanager
    def _parent_of(self, path: str) -> Iterator[tuple[int, Path]]:
        """A descriptor of the folder that a path leads into, and where it leads."""
        if path == LAB:
            raise _missing(path)
        real = self.on_disk(path)
        folder = os.open("/", THROUGH_FLAGS)
        try:
            for part in real.parent.parts[1:]:
                folder, parent = os.open(part, THROUGH_FLAGS, dir_fd=folder), folder
                os.close(parent)
            yield folder, real
        except OSError as error:
            raise self._explained(path, error) from None
        finally:
            os.close(folder)

    def _explained(self, path: str, error: OSError) -> LabrackError:
        name = path.split("/")[2]
        if isinstance(error, PermissionError):
            advice = "Ask the administrator to let labrack's user read it."
            return Forbidden(f"The disk's permissions keep labrack from reading {path!r}.", advice)
        if not os.path.isdir(self.roots[name]):
            advice = "Tell the administrator: its disk may not be mounted."
            return Unavailable(f"The lab folder {name!r} cannot be reached.", advice)
        if isinstance(error, FileNotFoundError):
            return _missing(path)
        if isinstance(error, NotADirectoryError):
            return InvalidInput(f"{path!r} is not a folder, or is below a file.")
        return Unavailable(f"{path!r} cannot be read: {error.strerror}.")


def _as_on_disk(folder: Path, rest: str) -> Path:
    """Replies and histories have ? for each byte of a name that is not UTF-8."""
    if "?" not in rest:
        return folder / rest
    for part in rest.split("/"):
        if "?" in part and not os.path.lexists(folder / part):
            with suppress(OSError, ValueError):  # Unless exactly one name is spelled so.
                (part,) = [
                    n for n in os.listdir(folder) if n.encode(errors="replace").decode() == part
                ]
        folder /= part
    return folder


def _entry(path: str, real: Path | str, status: os.stat_result) -> Entry:
    """A network disk may number its inodes anew at each mount, so the real path stands for one."""
    entry = Entry.of(path, status)
    place = int.from_bytes(hashlib.sha256(os.fsencode(real)).digest()[:7])
    return replace(entry, version=(place, *entry.version[1:]))


def _missing(path: str) -> NotFound:
    return NotFound(f"There is no {path!r}.", "file_list shows what a folder holds.")
