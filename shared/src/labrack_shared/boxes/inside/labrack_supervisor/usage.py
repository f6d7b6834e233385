"""What the sandbox's processes hold, from /proc."""

from __future__ import annotations

import os
from contextlib import suppress

UNREADABLE = (FileNotFoundError, ProcessLookupError, PermissionError)


def processes() -> list[str]:
    return [name for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def proc_total(pid: str, table: str, *names: bytes) -> int:
    """The sum of some rows of a table in /proc, or 0 if it has none of them."""
    with suppress(*UNREADABLE), open(f"/proc/{pid}/{table}", "rb") as rows:
        return sum(int(row.split()[1]) for row in rows if row.startswith(names))
    return 0


def work_done(pids: list[str]) -> list[bytes]:
    """A value that differs once a process has used a tick of CPU time, or has started another."""
    found = []
    with suppress(*UNREADABLE), open("/proc/loadavg", "rb") as load:
        found += load.read().split()[-1:]  # The namespace's latest process id.
    for pid in pids:
        with suppress(*UNREADABLE), open(f"/proc/{pid}/stat", "rb") as status:
            found += status.read().rpartition(b")")[2].split()[11:13]
    return found


def unlinked_bytes(pids: list[str]) -> dict[int, int]:
    """For each device, the bytes of deleted files that are still open, which `du` cannot see."""
    sizes: dict[int, dict[int, int]] = {}  # By inode, as several descriptors can share a file.
    for pid in pids:
        with suppress(*UNREADABLE):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(*UNREADABLE):
                    status = os.stat(f"/proc/{pid}/fd/{descriptor}")
                    if status.st_nlink == 0:
                        sizes.setdefault(status.st_dev, {})[status.st_ino] = 512 * status.st_blocks
    return {device: sum(files.values()) for device, files in sizes.items()}
