"""What a held system call is about to do to the session's files.

This is no security boundary: code can change a path after it has been read here.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Sequence
from typing import NamedTuple

from .read_only_files import ReadOnlyFiles
from .system_calls import TRAPPED, numbers_of
from .traps import Held

AT_FDCWD = 2**32 - 100
AT_SYMLINK_FOLLOW, RENAME_NOREPLACE, RENAME_EXCHANGE = 0x400, 1, 2
MAX_LINKS = 40
MAX_PROGRAMS, MAX_PROGRAM_PATH = 300, 100
OWN_PROCESS = re.compile(rb"/proc/(?:thread-)?self/|/dev/(?=fd/)")


class Use(NamedTuple):
    how: str
    """read, create, truncate, edit, delete, move, exchange or link; or stray, for a lab folder's
    link that leads where it does not on the host."""
    path: str
    """Relative to the session, or absolute for a read elsewhere. "" for a file with no name."""
    to: str = ""
    state: tuple[int, ...] = ()
    """Of a file that is read, to tell whether it has been read as it is."""


class Found(NamedTuple):
    path: str
    status: os.stat_result | None
    read_only: str = ""
    """In place of `path`, what the history calls a file outside the session."""
    is_stray: bool = False


OUTSIDE = Found("", None)


class FileCalls:
    def __init__(self, root: str, read_only: ReadOnlyFiles, worker: int) -> None:
        self._memory, self._read_only = ProcessMemory(worker), read_only
        self._real_folders: set[bytes] = set()
        """Paths with no link in them."""
        self._root = os.fsencode(root) + b"/"
        # Elsewhere there are only programs and libraries, so no link there leads to users' files.
        others = (b"/lab/", b"/tmp/", b"/dev/", b"/proc/", b"//", b"/.")
        self._may_lead_here = (self._root, *read_only.places, *others)
        self._names = numbers_of(*TRAPPED)
        self.may_have_mapped = False
        self.programs: set[str] = set()
        """The paths of those that have been started."""
        self.unwritable = ""
        """The last read-only file that was to be written."""

    def use_of(self, held: Held) -> Use | None:
        """Raises `PermissionError` if the process has made itself unreadable."""
        name, given, thread = self._names[held.number], held.arguments, held.thread
        if name == "openat":
            return self._opening(thread, given[0], given[1], given[2])
        if name == "execve" and len(self.programs) < MAX_PROGRAMS:
            program = self._memory.text_at(thread, given[0])
            if len(program) <= MAX_PROGRAM_PATH and os.path.isfile(program):
                self.programs.add(program.decode(errors="replace"))
        try:
            return self._other_use(name, thread, given)
        finally:
            self.forget_folders()  # The call may put a link in a folder's place.

    def _other_use(self, name: str, thread: int, given: Sequence[int]) -> Use | None:
        if name == "mknodat":
            return self._opening(thread, given[0], given[1], os.O_CREAT | os.O_EXCL)
        if name in ("open", "creat", "truncate", "execve", "mknod"):
            truncate = os.O_WRONLY | (os.O_TRUNC if given[1] == 0 else 0)
            flags = {"open": given[1], "creat": os.O_WRONLY | os.O_CREAT | os.O_TRUNC}
            flags.update(truncate=truncate, execve=os.O_RDONLY, mknod=os.O_CREAT | os.O_EXCL)
            return self._opening(thread, AT_FDCWD, given[0], flags[name])
        if name in ("unlink", "rename", "link"):
            given = (AT_FDCWD, given[0], 0 if name == "unlink" else AT_FDCWD, given[1], 0)
        if name.startswith("unlink"):
            found = self._find(thread, given[0], given[1], follow=False)
            return Use("delete", found.path) if _is_file(found) else None
        flags_given = 0 if name == "renameat" else given[4]
        is_link = name.startswith("link")
        follow = bool(is_link and flags_given & AT_SYMLINK_FOLLOW)
        source = self._find(thread, given[0], given[1], follow)
        target = self._find(thread, given[2], given[3], follow=False)
        if is_link:
            is_new = target.path and not target.status
            return Use("link", source.path, target.path) if is_new else None
        is_refused = target.status and flags_given & RENAME_NOREPLACE
        # A rename cannot cross mounts, so a path outside makes it fail.
        if (
            is_refused
            or not (source.status and source.path and target.path)
            or source.path == target.path
        ):
            return None
        how = "exchange" if flags_given & RENAME_EXCHANGE else "move"
        return Use(how, source.path, target.path)

    def _opening(self, thread: int, folder: int, address: int, flags: int) -> Use | None:
        is_exclusive = flags & os.O_CREAT and flags & os.O_EXCL
        found = self._find(thread, folder, address, not (flags & os.O_NOFOLLOW or is_exclusive))
        path, status, read_only, is_stray = found
        if is_stray and (status or flags & os.O_CREAT):
            return Use("stray", "")
        is_read = not flags & (os.O_WRONLY | os.O_RDWR | os.O_TRUNC)
        if read_only and not is_read:
            self.unwritable = read_only
        if not (path or (read_only and is_read and status)):
            return None
        self.may_have_mapped = self.may_have_mapped or bool(flags & os.O_RDWR)
        if status is None:
            return Use("create", path) if flags & os.O_CREAT else None
        if is_exclusive or not stat.S_ISREG(status.st_mode):
            return None
        if is_read:
            state = (status.st_ino, status.st_size, status.st_mtime_ns)
            return Use("read", path or read_only, state=state)
        if not os.access(self._root + os.fsencode(path), os.W_OK):
            return None
        return Use("truncate" if flags & os.O_TRUNC else "edit", path)

    def forget_folders(self) -> None:
        """Now and then, since others can change the session too."""
        self._real_folders.clear()

    def _find(self, thread: int, folder: int, address: int, follow: bool) -> Found:
        """Where a path in a thread's memory leads, as that thread would see it."""
        path, own = self._memory.text_at(thread, address), b"/proc/%d/" % thread
        in_lab, lab_places = b"", self._read_only.lab_places
        try:
            if not path.startswith(b"/"):
                folder &= 2**32 - 1
                start = os.readlink(own + (b"cwd" if folder == AT_FDCWD else b"fd/%d" % folder))
                path = b"%s/%s" % (start, path)
            for _ in range(MAX_LINKS):
                if not in_lab and path.startswith(lab_places) and b"/../" not in path:
                    in_lab = os.path.normpath(path)
                parent, _, name = path.rstrip(b"/").rpartition(b"/")
                if parent not in self._real_folders:
                    if not (in_lab or path.startswith(self._may_lead_here) or b"/../" in path):
                        break
                    parent = self._resolve(parent + b"/", own)
                status = _status(path := b"%s/%s" % (parent, name))
                if not (follow and status and stat.S_ISLNK(status.st_mode)):
                    return OUTSIDE if name in (b".", b"..") else self._found(path, status, in_lab)
                path = os.path.join(parent, os.readlink(path))
        except OSError:
            pass  # The call will fail in the same way.
        return OUTSIDE

    def _found(self, real: bytes, status: os.stat_result | None, in_lab: bytes) -> Found:
        """`in_lab` is the path that led there, if that was in a lab folder."""
        is_stray = in_lab not in (b"", real) and not self._read_only.leads_as_on_host(in_lab, real)
        if real.startswith(self._root):
            return Found(os.fsdecode(real[len(self._root) :]), status, "", is_stray)
        name = self._read_only.name_of(in_lab or real) if self._read_only.places else None
        if name and status and not os.access(real, os.R_OK):
            name = None  # The call will fail, so the file is no input.
        return Found("", status, os.fsdecode(name or b""), is_stray)

    def _resolve(self, folder: bytes, own: bytes) -> bytes:
        if prefix := OWN_PROCESS.match(folder):
            folder = own + folder[prefix.end() :]
        descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
        try:
            real = os.readlink(b"/proc/self/fd/%d" % descriptor)
        finally:
            os.close(descriptor)
        self._real_folders.add(real)
        return real


class ProcessMemory:
    """The interpreter's stays open, since opening it takes longer than reading it."""

    def __init__(self, worker: int) -> None:
        self._worker, self._descriptor = worker, -1

    def text_at(self, thread: int, address: int) -> bytes:
        """A path that leads nowhere if there is none."""
        if thread == self._worker and (text := _text_at(self._descriptor, address)):
            return text
        try:
            descriptor = os.open(b"/proc/%d/mem" % thread, os.O_RDONLY)
        except (FileNotFoundError, ProcessLookupError):
            return b"/"
        text = _text_at(descriptor, address)
        if thread == self._worker:  # It has started another program, as Rscript does.
            descriptor, self._descriptor = self._descriptor, descriptor
        if descriptor >= 0:
            os.close(descriptor)
        return text or b"/"


def _text_at(memory: int, address: int) -> bytes:
    try:
        text, end, _ = os.pread(memory, 256, address).partition(b"\0")
        return text if end else os.pread(memory, 4096, address).partition(b"\0")[0]
    except (OSError, OverflowError):
        return b""


def _is_file(found: Found) -> bool:
    return bool(found.path) and found.status is not None and stat.S_ISREG(found.status.st_mode)


def _status(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except FileNotFoundError:
        return None
