"""Hearing from Linux which names in a folder have changed, whichever process changed them.

An event is queued before the call that causes it returns, so a reader is never behind.
"""

import ctypes
import os
import struct
import sys
import weakref
from collections.abc import Collection, Iterator
from contextlib import suppress

MODIFY, ATTRIB, IS_FOLDER = 0x2, 0x4, 1 << 30
NAMES = 0x40 | 0x80 | 0x100 | 0x200
"""Moved from, moved to, created and deleted."""
OVERFLOW = -1
"""In place of a watch: events were lost."""
READ_BYTES = 1 << 20
EVENT = struct.Struct("iIII")
# ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlayfs. Elsewhere, another host's changes go unheard.
LOCAL = (0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0x01021994, 0x794C7630)

libc = ctypes.CDLL(None)


class Inotify:
    def __init__(self, of_contents: bool) -> None:
        """With `of_contents`, a file's new size or time is a change of its name too."""
        self._descriptor, self._of_contents = -1, of_contents
        self._watches: set[int] = set()

    def watch(self, folder: int) -> int | None:
        """None where changes could go unheard, or the system has no watch left."""
        if sys.platform != "linux" or not _is_local(folder):
            return None
        if self._descriptor < 0:
            self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            if self._descriptor < 0:
                return None
            weakref.finalize(self, os.close, self._descriptor)
        wanted = NAMES | ATTRIB | (MODIFY if self._of_contents else 0)
        watch: int = libc.inotify_add_watch(self._descriptor, b"/proc/self/fd/%d" % folder, wanted)
        if watch < 0:
            return None
        self._watches.add(watch)
        return watch

    def keep_only(self, watches: Collection[int]) -> None:
        """A watch follows a folder that is moved away, and an account has only so many."""
        if len(watches) < len(self._watches):
            for watch in self._watches.difference(watches):
                libc.inotify_rm_watch(self._descriptor, watch)
                self._watches.remove(watch)

    def changes(self) -> Iterator[tuple[int, str]]:
        """Each watch with a name in its folder, or with "" for the folder's permissions or end."""
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                events, at = os.read(self._descriptor, READ_BYTES), 0
                while at < len(events):
                    watch, mask, _, length = EVENT.unpack_from(events, at)
                    at += EVENT.size + length
                    if self._of_contents or mask & (ATTRIB | IS_FOLDER) != ATTRIB:
                        yield watch, os.fsdecode(events[at - length : at].rstrip(b"\0"))
                if len(events) < READ_BYTES // 2:  # That was all. Busy code would keep adding more.
                    return


def _is_local(folder: int) -> bool:
    status = (ctypes.c_ulong * 32)()  # A `struct statfs`, which begins with the type.
    return libc.fstatfs(folder, status) == 0 and status[0] & 0xFFFFFFFF in LOCAL
