"""Processes and their threads, from /proc. Where there is none, nothing is found.

psutil reads every process of the machine to find one's children, which is too slow to do often.
"""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class Task(NamedTuple):
    """A process or a thread."""

    id: int
    state: str
    parent: int
    session: int
    nice: int
    started: float


def since_boot() -> float:
    """The clock of `Task.started`."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def pid_space() -> str:
    """The same for processes that see each other's pids: one container, or one boot of a host."""
    with suppress(OSError):
        boot = read("/proc/sys/kernel/random/boot_id").decode().strip()
        return f"{boot} {os.readlink('/proc/self/ns/pid')}"
    return ""


def task_at(folder: str) -> Task | None:
    if not (row := read(f"{folder}/stat")):
        return None
    fields = row.rpartition(b")")[2].split()
    parent, session, nice, ticks = (int(fields[index]) for index in (1, 3, 16, 19))
    id_ = int(row.partition(b" ")[0])
    return Task(id_, fields[0].decode(), parent, session, nice, ticks / TICKS_PER_SECOND)


def threads_of(pid: int) -> Iterator[Task]:
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/task"):
            if thread := task_at(f"/proc/{pid}/task/{name}"):
                yield thread


def memory_of(processes: Sequence[Task]) -> int:
    """What only their end would free. A page that several of them share counts once."""
    total = 0
    for process in processes:
        # The exact figure takes milliseconds for each gigabyte.
        shared = len(processes) > 1 and _sum(
            process.id, "smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:"
        )
        total += shared or _sum(process.id, "status", b"RssAnon:", b"RssShmem:")
    return 1024 * total


def read(path: str) -> bytes:
    """Nothing if the process has ended."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(8192)
    except OSError:
        return b""


def _sum(pid: int, table: str, *names: bytes) -> int:
    rows = read(f"/proc/{pid}/{table}").splitlines()
    return sum(int(row.split()[1]) for row in rows if row.startswith(names))


class ProcessTrees:
    def __init__(self) -> None:
        self._known: dict[tuple[str, int], Task] = {}
        """By the name and inode of their folders, as a pid may come to mean another process."""

    def below(self, roots: Collection[int]) -> dict[int, list[Task]]:
        """Each root with its descendants, apart from those of a root among them."""
        processes = self._all()
        children = defaultdict[int, list[Task]](list)
        for process in processes.values():
            if process.id not in roots:
                # A job's orphans have another parent, but are still in its session.
                parent = process.session if process.session in roots else process.parent
                children[parent].append(process)
        trees = {root: [processes[root]] for root in roots if root in processes}
        for tree in trees.values():
            for process in tree:
                tree += children.pop(process.id, ())
        return trees

    def _all(self) -> dict[int, Task]:
        entries = []
        with suppress(OSError), os.scandir("/proc") as folders:
            entries = [(each.name, each.inode()) for each in folders if each.name.isdigit()]
        known = {entry: task for entry in entries if (task := self._known.get(entry))}
        living = {0, *(task.id for task in known.values())}
        self._known = {entry: task for entry, task in known.items() if task.parent in living}
        for entry in entries:
            if entry not in self._known and (task := task_at(f"/proc/{entry[0]}")):
                self._known[entry] = task
        return {task.id: task for task in self._known.values()}
