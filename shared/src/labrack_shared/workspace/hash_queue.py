"""Hashing large files a slice at a time, for users in turn, on threads of low priority."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
Slices = Generator[float, None, T]
"""Work that yields after each slice, with the seconds for which it cannot go on."""

NICENESS = 10


@dataclass(eq=False)
class Task:
    slices: Slices[Any]
    future: Future[Any]
    due: float = 0


class HashQueue:
    """A user has one thread at most, and their own files take turns too."""

    def __init__(self, threads: int) -> None:
        self._spare_threads = threads
        self._changed = threading.Condition()
        self._waiting: dict[str, deque[Task]] = {}
        """By user, the one who was last served last."""
        self._served: set[str] = set()

    def submit(self, user: str, slices: Slices[T]) -> Future[T]:
        future = Future[T]()
        future.set_running_or_notify_cancel()  # The work itself notices a cancel.
        with self._changed:
            if self._spare_threads:
                threading.Thread(target=self._work, name="hashing", daemon=True).start()
                self._spare_threads -= 1
            self._waiting.setdefault(user, deque()).append(Task(slices, future))
            self._changed.notify_all()
        return future

    def _work(self) -> None:
        if sys.platform == "linux":  # Elsewhere a priority is the whole process's.
            with suppress(OSError):
                os.nice(NICENESS)
        while turn := self._next():
            user, task = turn
            try:
                pause = next(task.slices)
                task.due = time.monotonic() + pause
            except StopIteration as end:
                task.future.set_result(end.value)
            except Exception as error:  # noqa: BLE001 - whoever waits for it gets it
                task.future.set_exception(error)
            with self._changed:
                self._served.remove(user)
                tasks = self._waiting.pop(user)
                if not task.future.done():
                    tasks.append(task)
                if tasks:
                    self._waiting[user] = tasks

    def _next(self) -> tuple[str, Task] | None:
        """None once there is nothing left for this thread."""
        with self._changed:
            while users := [user for user in self._waiting if user not in self._served]:
                now = time.monotonic()
                for user in users:
                    if task := next((t for t in self._waiting[user] if t.due <= now), None):
                        self._waiting[user].remove(task)
                        self._served.add(user)
                        return user, task
                self._changed.wait(min(t.due for user in users for t in self._waiting[user]) - now)
            self._spare_threads += 1
            return None


def run_here(slices: Slices[T]) -> T:
    """For work that is too small to be worth a turn."""
    try:
        while True:
            if pause := next(slices):
                time.sleep(pause)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


hash_queue = HashQueue(max((os.cpu_count() or 1) - 1, 1))
"""This process's. It leaves a core to everything else."""
