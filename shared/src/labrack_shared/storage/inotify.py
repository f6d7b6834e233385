"""Hearing from Linux which names in a folder have changed, whichever process changed them.

An event is queued before the call that causes it returns, so a reader is never behind.
"""

import ctypes
import os
import struct
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress

ATTRIB, MOVED_FROM, MOVED_TO, CREATE, DELETE, IS_FOLDER = 0x4, 0x40, 0x80, 0x100, 0x200, 1 << 30
OVERFLOW = -1
"""In place of a watch: events were lost."""
EVENT = struct.Struct("iIII")
# ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and overlayfs. On others, another host may make changes unheard.
LOCAL = (0xEF53, 0x58465342, 0x9123683E, 0x2FC12FC1, 0xF2F52010, 0x01021994, 0x794C7630)

libc = ctypes.CDLL(None)


class Inotify:
    def __init__(self) -> None:
        self._descriptor = -1

    def watch(self, folder: int) -> int | None:
        """None where changes could go unheard, or the system has no watch left."""
        if sys.platform != "linux" or not _is_local(folder):
            return None
        if self._descriptor < 0:
            self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            if self._descriptor < 0:
                return None
            weakref.finalize(self, os.close, self._descriptor)
        wanted = ATTRIB | MOVED_FROM | MOVED_TO | CREATE | DELETE
        watch: int = libc.inotify_add_watch(self._descriptor, b"/proc/self/fd/%d" % folder, wanted)
        return watch if watch >= 0 else None

    def changes(self) -> Iterator[tuple[int, str]]:
        """Each watch with a name in its folder, or with "" for the folder's permissions or end."""
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                events, at = os.read(self._descriptor, 1 << 20), 0
                while at < len(events):
                    watch, mask, _, length = EVENT.unpack_from(events, at)
                    at += EVENT.size + length
                    if mask & (ATTRIB | IS_FOLDER) != ATTRIB:
                        yield watch, os.fsdecode(events[at - length : at].rstrip(b"\0"))
                if (
                    len(events) < 1 << 19
                ):  # The queue was empty. Busy code could refill it for ever.
                    return


def _is_local(folder: int) -> bool:
    status = (ctypes.c_ulong * 32)()  # A `struct statfs`, which begins with the type.
    return libc.fstatfs(folder, status) == 0 and status[0] & 0xFFFFFFFF in LOCAL
