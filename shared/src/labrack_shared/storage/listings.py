"""The sorted names in and below a folder, so that a page of them costs the same however many.

A process keeps an index of each large folder that it has listed. On a local disk the kernel says
which names have changed. Elsewhere each folder's time of change is checked at every listing, and a
folder that has changed is read again. Sizes and times are never kept.
"""

import errno
import os
import stat
import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from weakref import WeakValueDictionary

from labrack_shared.storage.confine import FOLDER_FLAGS
from labrack_shared.storage.inotify import OVERFLOW, Inotify
from labrack_shared.storage.sizes import FEW

MAX_INDEXES, MAX_NAMES, MAX_WATCHES = 16, 200_000, 10_000
"""For each `Listings`. A name takes about 100 bytes."""
TICK_SECONDS, COARSE_TICK_SECONDS = 0.02, 2
"""Two changes this close together may leave a folder with the same time of change."""
CLOSED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES)


@dataclass(eq=False)
class Listing:
    """A folder at one moment. It never changes."""

    names: list[str] = field(default_factory=list)
    folders: frozenset[str] = frozenset()
    below: dict[str, "Listing"] = field(default_factory=dict)
    """By name. Empty unless the listing is recursive."""

    def __post_init__(self) -> None:
        self.total: int = len(self.names) + sum(inner.total for inner in self.below.values())

    def paths(self, prefix: str, offset: int) -> Iterator[str]:
        """From an offset on, by name, each folder before its content."""
        start = 0
        for name, inner in self.below.items():
            end = bisect_right(self.names, name)
            if offset < (length := end - start) + inner.total:
                yield from (prefix + self.names[at] for at in range(start + offset, end))
                yield from inner.paths(f"{prefix}{name}/", max(offset - length, 0))
            start, offset = end, max(offset - length - inner.total, 0)
        yield from (prefix + self.names[at] for at in range(start + offset, len(self.names)))

    @cached_property
    def folders_first(self) -> list[str]:
        """The names as people look for them, whatever their case."""
        return sorted(self.names, key=lambda name: (name not in self.folders, name.casefold()))


@dataclass(eq=False)
class Folder:
    parent: "Folder | None" = None
    names: list[str] | None = None
    """None until it is read."""
    folders: frozenset[str] = frozenset()
    children: dict[str, "Folder"] = field(default_factory=dict)
    is_watched: bool = False
    changed: set[str] = field(default_factory=set)
    listing: Listing | None = None
    """Kept only while any change in or below it would be heard of."""
    stamp: tuple[int, int] | None = None
    stamp_seen: float = 0
    is_settled: bool = False
    """It was read so long after it got its `stamp` that a later change gives it another."""


class Index:
    def __init__(
        self, may_enter: Callable[[str], bool] | None, watches: int, of_contents: bool
    ) -> None:
        self.lock = threading.Lock()
        self.size = self.watches = 0
        self._may_enter, self._max_watches = may_enter, watches
        self._top, self._inotify = Folder(), Inotify(of_contents)
        self._watched: WeakValueDictionary[int, Folder] = WeakValueDictionary()

    def listing(self, descriptor: int, prefix: str) -> Listing:
        for watch, name in self._inotify.changes():
            if watch == OVERFLOW:
                self._top = Folder()
            elif folder := self._watched.get(watch):
                _note_change(folder, name)
        listing = self._top.listing or self._listing(self._top, descriptor, prefix)
        self._inotify.keep_only(self._watched)
        self.size, self.watches = listing.total, len(self._watched)
        return listing

    def _listing(self, folder: Folder, descriptor: int, prefix: str) -> Listing:
        if folder.names is None or not folder.is_watched:
            self._read(folder, descriptor)
        elif folder.changed:
            _look_at_changed(folder, folder.names, descriptor)
        below, is_heard = {}, folder.is_watched
        for name in sorted(folder.folders) if self._may_enter else ():
            child = folder.children.get(name) or folder.children.setdefault(name, Folder(folder))
            below[name] = child.listing or self._enter(child, descriptor, prefix, name)
            is_heard = is_heard and child.listing is not None
        listing = Listing(folder.names or [], folder.folders, below)
        folder.listing = listing if is_heard else None
        return listing

    def _enter(self, child: Folder, parent: int, prefix: str, name: str) -> Listing:
        descriptor = None
        try:
            if self._may_enter and (child.names is not None or self._may_enter(prefix + name)):
                descriptor = os.open(name, FOLDER_FLAGS, dir_fd=parent)
        except OSError as error:
            if error.errno not in CLOSED:
                raise
        if descriptor is None:
            child.listing = Listing() if child.parent and child.parent.is_watched else None
            return Listing()
        try:
            return self._listing(child, descriptor, f"{prefix}{name}/")
        finally:
            os.close(descriptor)

    def _read(self, folder: Folder, descriptor: int) -> None:
        """Unless it is known to be as it was."""
        if folder.names is None:
            folder.children, folder.changed, folder.stamp = {}, set(), None
            # Only a watched parent tells when another folder has taken this one's place.
            may_watch = not folder.parent or folder.parent.is_watched
            may_watch = may_watch and len(self._watched) < self._max_watches
            watch = self._inotify.watch(descriptor) if may_watch else None
            folder.is_watched = watch is not None
            if watch is not None:
                self._watched[watch] = folder
        status, now = os.fstat(descriptor), time.monotonic()
        if (stamp := (status.st_ino, status.st_ctime_ns)) != folder.stamp:
            folder.stamp, folder.stamp_seen = stamp, now
        elif folder.is_settled:
            return
        folder.is_settled, names, folders = False, [], []
        if os.access(".", os.X_OK, dir_fd=descriptor):
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    names.append(entry.name)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.name)
        folder.names, folder.folders = sorted(names), frozenset(folders)
        folder.children = {n: child for n, child in folder.children.items() if n in folder.folders}
        # By our own clock alone, since a file server's may differ.
        tick = TICK_SECONDS if status.st_ctime_ns % 10**9 else COARSE_TICK_SECONDS
        folder.is_settled = now - folder.stamp_seen > tick


def _note_change(folder: Folder, name: str) -> None:
    if name:
        folder.changed.add(name)
    else:
        folder.names = None
    above: Folder | None = folder
    while above:
        above.listing, above = None, above.parent


def _look_at_changed(folder: Folder, names: list[str], descriptor: int) -> None:
    names, folders = list(names), set(folder.folders - folder.changed)  # Listings share the old.
    for name in folder.changed:
        folder.children.pop(name, None)
        at = bisect_left(names, name)
        if names[at : at + 1] == [name]:
            del names[at]
        with suppress(FileNotFoundError, PermissionError):
            if stat.S_ISDIR(os.lstat(name, dir_fd=descriptor).st_mode):
                folders.add(name)
            names.insert(at, name)
    folder.names, folder.folders, folder.changed = names, frozenset(folders), set()


class Listings:
    """The indexes that were used last."""

    def __init__(self, max_watches: int = MAX_WATCHES, *, of_contents: bool = False) -> None:
        """With `of_contents`, a folder has a new `Listing` also once a file in it is written to."""
        self._max_watches, self._of_contents = max_watches, of_contents
        self._indexes: dict[Hashable, Index] = {}
        self._lock = threading.Lock()

    def of(self, folder: int, prefix: str, may_enter: Callable[[str], bool] | None) -> Listing:
        """With `may_enter`, which is given paths that start with `prefix`, it is recursive."""
        status = os.fstat(folder)
        key = status.st_dev, status.st_ino, prefix, may_enter
        if (index := self._indexes.get(key)) is None:
            if (listing := Index(may_enter, 0, False).listing(folder, prefix)).total < FEW:
                return listing
            index = Index(may_enter, self._max_watches, self._of_contents)
        with index.lock:
            listing = index.listing(folder, prefix)
        dropped = []  # Closing a watch takes a while, so it comes after the lock.
        with self._lock:
            self._indexes.pop(key, None)
            while self._indexes and self._is_too_much([index, *self._indexes.values()]):
                dropped.append(self._indexes.pop(next(iter(self._indexes))))
            self._indexes[key] = index
        return listing

    def _is_too_much(self, indexes: list[Index]) -> bool:
        names, watches = sum(i.size for i in indexes), sum(i.watches for i in indexes)
        return len(indexes) > MAX_INDEXES or names > MAX_NAMES or watches > self._max_watches
