"""Opening a session's files by their names on the disk, also those that no tool could spell."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from labrack_shared.entries import Entry
from labrack_shared.errors import LabrackError
from labrack_shared.files import SessionFiles
from labrack_shared.paths import MAX_DEPTH, StoredPath, split_mount
from labrack_shared.storage.confine import READ_FLAGS, open_folder
from labrack_shared.workspace.changes import Content
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.steps import version_of_status


class OpenFile(NamedTuple):
    path: str
    folder: int
    name: str
    descriptor: int
    status: os.stat_result

    def content(self, hashes: Hashes) -> Content:
        size, version = self.status.st_size, version_of_status(self.status)
        sha256 = hashes.of(self.descriptor, size, version)
        return Content(size, version, sha256, bool(self.status.st_mode & stat.S_IXUSR))


def open_each(root: Path, paths: Iterable[str]) -> Iterator[OpenFile]:
    """Those of the paths that are regular files. Each is open until the next is asked for."""
    for path, folder, name in _in_folders(root, paths):
        if (descriptor := _open(folder, name)) is not None:
            try:
                if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                    yield OpenFile(path, folder, name, descriptor, status)
            finally:
                os.close(descriptor)


def status_of_each(root: Path, paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    for path, folder, name in _in_folders(root, paths):
        try:
            yield path, os.lstat(name, dir_fd=folder)
        except OSError:
            continue


def stat_outside(files: SessionFiles, paths: Iterable[str]) -> Iterator[Entry]:
    """Those of the paths in `files.mounts` that are still there, and that a history can name."""
    by_mount: dict[str, list[str]] = {}
    for path in paths:
        with suppress(LabrackError):
            by_mount.setdefault(split_mount(StoredPath(path))[0], []).append(path)
    for name, mount in files.mounts.items():
        found = {entry.path: entry for entry in mount.stat_each(by_mount.get(name, ()))}
        for path in by_mount.get(name, ()):
            with suppress(LabrackError):  # One by one only where a folder cannot be listed.
                yield found.get(path) or mount.stat(path)


def _in_folders(root: Path, paths: Iterable[str]) -> Iterator[tuple[str, int, str]]:
    """Each path whose folder can be opened, with that folder's descriptor and its own name."""
    for parent, inside in groupby(paths, lambda path: path.rpartition("/")[0]):
        with _folder(root, parent) as folder:
            if folder is not None:
                for path in inside:
                    yield path, folder, path[len(parent) + bool(parent) :]


def files_at(root: Path, path: str) -> tuple[list[str], list[str]]:
    """The path itself unless it is a folder, or all below it; and the folders that are too deep."""
    parent, _, name = path.rpartition("/")
    with _folder(root, parent) as folder, suppress(OSError):
        if folder is None or not stat.S_ISDIR(os.lstat(name or ".", dir_fd=folder).st_mode):
            return [path], []
        return _files_below(root, path)
    return [path], []


def _files_below(root: Path, top: str) -> tuple[list[str], list[str]]:
    files, too_deep, waiting = [], [], [top]
    while waiting:
        if (path := waiting.pop()).count("/") >= MAX_DEPTH:
            too_deep.append(path)
            continue
        with _folder(root, path) as folder:
            for entry in list(os.scandir(folder)) if folder is not None else ():
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(os.path.join(path, entry.name))
                elif entry.is_file(follow_symlinks=False):
                    files.append(os.path.join(path, entry.name))
    return files, too_deep


@contextmanager
def _folder(root: Path, path: str) -> Iterator[int | None]:
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(open_folder(root, path.split("/") if path else []))
        except (LabrackError, OSError):
            folder = None
        yield folder


def _open(folder: int, name: str) -> int | None:
    try:
        return os.open(name, READ_FLAGS, dir_fd=folder)
    except PermissionError:
        # Code has made it unreadable, and could still overwrite or delete it.
        with suppress(OSError, ValueError):  # Python reports a link here as a ValueError.
            mode = stat.S_IMODE(os.lstat(name, dir_fd=folder).st_mode)
            os.chmod(name, mode | stat.S_IRUSR, dir_fd=folder, follow_symlinks=False)
            return os.open(name, READ_FLAGS, dir_fd=folder)
    except OSError:
        pass
    return None
