"""What the sandbox's processes hold, from /proc."""

from __future__ import annotations

import os
from contextlib import suppress

UNREADABLE = (FileNotFoundError, ProcessLookupError, PermissionError)


def processes() -> list[str]:
    return [name for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def proc_total(pid: str, table: str, *names: bytes) -> int | None:
    """The sum of some rows of a table in /proc, or None if it has none of them."""
    with suppress(*UNREADABLE), open(f"/proc/{pid}/{table}", "rb") as rows:
        found = [int(row.split()[1]) for row in rows if row.startswith(names)]
        return sum(found) if found else None
    return None


def unlinked_files(pids: list[str]) -> dict[tuple[int, int], int]:
    """The bytes of deleted files that are still open, which `du` cannot see."""
    found = {}
    for pid in pids:
        with suppress(*UNREADABLE):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(*UNREADABLE):
                    status = os.stat(f"/proc/{pid}/fd/{descriptor}")
                    if status.st_nlink == 0:
                        found[status.st_dev, status.st_ino] = 512 * status.st_blocks
    return found
