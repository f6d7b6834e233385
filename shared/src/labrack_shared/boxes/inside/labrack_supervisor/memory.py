"""The memory that only the sandbox's end would free, which counts toward its user's share."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress

from .usage import UNREADABLE, proc_total

IN_MEMORY = ("/tmp", "/dev/shm")
INODE_BYTES = 1024
KERNEL_BYTES = 10**6
"""About what its namespaces and the processes around it take."""
REST_FACTOR = 10
"""Shared pages are counted again after this many times the CPU that it took."""


class HeldMemory:
    def __init__(self) -> None:
        self.devices = {os.stat(folder).st_dev for folder in IN_MEMORY}
        self.due_at = 0.0
        self._in_processes = 0
        self._oom_score = _oom_score("self")
        self._may_change_scores = not os.statvfs("/proc").f_flag & os.ST_RDONLY

    def measure(self, pids: list[str]) -> int:
        in_files = sum(map(_used, IN_MEMORY))
        if time.monotonic() >= self.due_at:
            began = time.process_time()
            sizes = (self._size_of(pid, len(pids) > 1) for pid in pids)
            self._in_processes = 1024 * (self._size_of("self", False) + sum(sizes))
            self.due_at = time.monotonic() + REST_FACTOR * (time.process_time() - began)
        return KERNEL_BYTES + in_files + self._in_processes

    def restore_oom_scores(self, pids: list[str]) -> None:
        """Where /proc is writable, code can ask the kernel to kill others before it."""
        for pid in pids if self._may_change_scores else ():
            with suppress(*UNREADABLE):
                if _oom_score(pid) < self._oom_score:
                    try:
                        with open(f"/proc/{pid}/oom_score_adj", "w") as file:
                            file.write(str(self._oom_score))
                    except PermissionError:
                        os.kill(int(pid), signal.SIGKILL)

    def _size_of(self, pid: str, may_share: bool) -> int:
        """In kB. Mapped libraries are left out, since the kernel can drop them."""
        size = may_share and proc_total(pid, "smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:")
        size = size or proc_total(pid, "status", b"RssAnon:", b"RssShmem:")
        if 1024 * proc_total(pid, "status", b"RssShmem:") > KERNEL_BYTES:
            return max(0, size - self._mapped_files(pid))
        return size or proc_total(pid, "status", b"VmRSS:")  # gVisor has only this.

    def _mapped_files(self, pid: str) -> int:
        """Those in /tmp and /dev/shm, which are counted as files."""
        total, is_file = 0, False
        with suppress(*UNREADABLE), open(f"/proc/{pid}/smaps", "rb") as rows:
            for row in map(bytes.split, rows):
                if not row[0].endswith(b":"):
                    device = os.makedev(*(int(part, 16) for part in row[3].split(b":")))
                    is_file = row[1].endswith(b"s") and device in self.devices
                elif is_file and row[0] == b"Pss:":
                    total += int(row[1])
        return total


def _used(folder: str) -> int:
    disk = os.statvfs(folder)
    inodes = max(0, disk.f_files - disk.f_ffree)
    return (disk.f_blocks - disk.f_bfree) * disk.f_frsize + inodes * INODE_BYTES


def _oom_score(pid: str) -> int:
    with open(f"/proc/{pid}/oom_score_adj", "rb") as file:
        return int(file.read())
