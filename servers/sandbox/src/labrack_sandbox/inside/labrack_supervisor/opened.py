"""Which of the session's files code reads, in whatever language or process, by inotify."""

from __future__ import annotations

import ctypes
import os
import struct
from contextlib import suppress

IN_ACCESS, IN_MODIFY, IN_OPEN, IN_Q_OVERFLOW = 0x1, 0x2, 0x20, 0x4000
IN_ONLYDIR, IN_DONT_FOLLOW, IN_ISDIR = 0x1000000, 0x2000000, 0x40000000
WATCHED = IN_ACCESS | IN_MODIFY | IN_OPEN | IN_ONLYDIR | IN_DONT_FOLLOW
EVENT = struct.Struct("iIII")
QUEUE_BYTES = 5 << 20
"""More than a full queue of events with the longest names."""
MAX_FOLDERS = 2000
MAX_FILES = 20_000


class OpenedFiles:
    def __init__(self, root: str) -> None:
        self._root = root
        self._libc = ctypes.CDLL(None)
        self._queue = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders: dict[int, str] = {}
        self._first_use: dict[str, int] = {}
        self._complete = False

    def begin(self, folders: list[str]) -> None:
        """Start afresh, on the folders that exist now: a file made later is no input."""
        self.collect()
        self._folders, self._first_use = {}, {}
        for folder in folders[:MAX_FOLDERS]:
            path = os.fsencode(os.path.join(self._root, folder))
            if (watch := self._libc.inotify_add_watch(self._queue, path, WATCHED)) >= 0:
                self._folders[watch] = folder
        self._complete = len(self._folders) == len(folders)

    def collect(self) -> None:
        events, at = b"", 0
        with suppress(OSError):
            events = os.read(self._queue, QUEUE_BYTES)
        while at < len(events):
            watch, mask, _, size = EVENT.unpack_from(events, at)
            at += EVENT.size + size
            if mask & IN_Q_OVERFLOW or len(self._first_use) >= MAX_FILES:
                self._complete = False
            elif size and not mask & IN_ISDIR and watch in self._folders:
                name = os.fsdecode(events[at - size : at].rstrip(b"\0"))
                path = os.path.join(self._folders[watch], name)
                if self._first_use.get(path, IN_OPEN) == IN_OPEN:
                    self._first_use[path] = mask

    def report(self) -> dict[str, object]:
        """A file that was written before it was read was only overwritten."""
        self.collect()
        paths = [path for path, mask in self._first_use.items() if mask != IN_MODIFY]
        return {"paths": paths, "complete": self._complete}
