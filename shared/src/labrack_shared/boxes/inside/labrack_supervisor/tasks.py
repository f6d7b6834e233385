"""Which step each process and thread works for: the one that started it."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from .system_calls import numbers_of
from .usage import UNREADABLE, proc_total, processes


class Tasks:
    def __init__(self, worker: int) -> None:
        self.step = ""
        """The latest step, which the interpreter itself works for."""
        self.background: dict[int, str] = {}
        self._worker = worker
        self._waits = numbers_of("futex", "read", "poll", "ppoll")

    def step_of(self, thread: int) -> str:
        while self.background and thread not in (self._worker, 1, 0):
            if thread in self.background:
                return self.background[thread]
            process = proc_total(str(thread), "status", b"Tgid:")
            thread = process if process != thread else proc_total(str(thread), "status", b"PPid:")
        return self.step

    def begin(self, step: str) -> None:
        """A pool's idle workers pass to the new step, since it is what will give them work."""
        self.update()
        if self.background:
            parents = {int(pid): proc_total(pid, "status", b"PPid:") for pid in processes()}
            for task in list(self.background):
                is_no_worker = parents.get(task) == 1 or task in parents.values()
                if not is_no_worker and self._is_waiting(task, task in parents):
                    del self.background[task]
        self.step = step

    def update(self) -> None:
        """Note the tasks that have begun, and forget those that have ended."""
        tasks = map(int, (*processes(), *_threads(self._worker)))
        self.background = {task: self.step_of(task) for task in tasks if task != self._worker}

    def _is_waiting(self, task: int, is_process: bool) -> bool:
        """A process that waits for input, or a thread that waits with no time limit."""
        try:
            for thread in _threads(task) if is_process else [str(task)]:
                with open(f"/proc/{thread}/syscall") as state:
                    number, *arguments = state.read().split()
                call = self._waits.get(int(number))
                if not (call if is_process else call == "futex" and arguments[3] == "0x0"):
                    return False
        except (OSError, ValueError):
            return False
        return True


def _threads(process: int) -> list[str]:
    with suppress(*UNREADABLE):
        return os.listdir(f"/proc/{process}/task")
    return []


def open_for_writing(folder: str, mapped: bool) -> Iterator[tuple[int, str]]:
    """Each process with each file below a folder that it can write to without opening it again."""
    for pid in processes():
        paths = []
        with suppress(*UNREADABLE):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    path = os.readlink(link := f"/proc/{pid}/fd/{descriptor}")
                    if path.startswith(folder) and os.lstat(link).st_mode & stat.S_IWUSR:
                        paths.append(path)
            if mapped:
                with open(f"/proc/{pid}/maps", errors="surrogateescape") as maps:
                    rows = (row.rstrip("\n").split(None, 5) for row in maps if " rw-s " in row)
                    paths += [row[-1] for row in rows]
        for path in paths:
            if path.startswith(f"{folder}/") and os.path.lexists(path):
                yield int(pid), path[len(folder) + 1 :]
