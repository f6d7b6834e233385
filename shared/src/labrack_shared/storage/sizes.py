"""Measuring folders that untrusted code has filled."""

import itertools
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from labrack_shared.storage.confine import run_system, unlock_tree

AT_ONCE = 2000
"""Folders on one command line."""
FEW = 500
"""Files and folders that take about as long to walk as a small call takes."""


def disk_usage(folders: Sequence[Path]) -> int:
    """The bytes that these folders take on disk, hard links counted once."""
    return sum(sizes_of(folders).values())


def sizes_of(folders: Sequence[Path]) -> dict[Path, int]:
    """What each takes on disk. A file with links in several counts in the first."""
    sizes = dict.fromkeys(folders, 0)
    for start in range(0, len(folders), AT_ONCE):
        batch = folders[start : start + AT_ONCE]
        report = run_system("du", "-skc", *batch)
        if b"Permission denied" in report.stderr:
            unlock_tree(*batch)
            report = run_system("du", "-skc", *batch)
        if not report.stdout.endswith(b"\ttotal\n"):
            raise OSError(f"du ended early, with status {report.returncode}")
        for line in report.stdout.splitlines()[:-1]:
            size, _, path = os.fsdecode(line).partition("\t")
            sizes[Path(path)] += 1024 * int(size)
    return sizes


def are_few(folders: Sequence[Path]) -> bool:
    """Whether these hold so little that a call can wait while they are measured."""
    waiting, left = list(map(str, folders)), FEW
    while waiting and left:
        with suppress(OSError), os.scandir(waiting.pop()) as listing:
            for entry in itertools.islice(listing, left):
                left -= 1
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
    return left > 0
