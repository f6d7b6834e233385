"""Sharing what is scarce among users, so that one user's many calls hold up nobody else."""

import asyncio
import math
import threading
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from functools import partial
from typing import Any, TypeVar

from labrack_shared.monitoring.logs import current_caller

T = TypeVar("T")
Task = tuple[Future[Any], Callable[[], Any]]

MAX_THREADS = 4096


class FairQueue:
    """Places that the tasks of one event loop wait for. Users are served in turn.

    Half the places are kept for users who hold none, so that a few cannot fill them all.
    """

    def __init__(self, places: float = math.inf, *, per_user: float = math.inf) -> None:
        self._places, self._per_user = places, per_user
        self._held = Counter[str]()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        """By user, the one who was last served last."""

    def held_by(self, user: str) -> int:
        return self._held[user]

    @asynccontextmanager
    async def turn(
        self, user: str, waiting: AbstractContextManager[object] | None = None
    ) -> AsyncIterator[None]:
        """Hold a place for the block. If there is a wait, it takes place within `waiting`."""
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(user, deque()).append(granted)
        self._serve()
        try:
            if not granted.done():
                with waiting or nullcontext():
                    await granted
            yield
        finally:
            granted.cancel()
            if not granted.cancelled():
                self._held -= Counter([user])
            self._serve()

    def _serve(self) -> None:
        while ready := [user for user in self._waiting if self._may_have_one(user)]:
            user = min(ready, key=self.held_by)
            queue = self._waiting.pop(user)
            if not (granted := queue.popleft()).cancelled():
                granted.set_result(None)
                self._held[user] += 1
            if queue:
                self._waiting[user] = queue

    def _may_have_one(self, user: str) -> bool:
        held = self._held[user]
        places = self._places / 2 if held else self._places
        return held < self._per_user and self._held.total() < places


class UserThreads(ThreadPoolExecutor):
    """An event loop's default executor, in which work waits only for that of the same user."""

    def __init__(self, per_user: int = 16) -> None:
        super().__init__(MAX_THREADS, "labrack")
        self._per_user = per_user
        self._lock = threading.Lock()
        self._running = Counter[str]()
        self._waiting: dict[str, deque[Task]] = {}

    def submit(self, function: Callable[..., T], /, *arguments: Any, **named: Any) -> Future[T]:
        user = caller.user_id if (caller := current_caller.get()) else ""
        future = Future[T]()
        with self._lock:
            if self._running[user] < self._per_user:
                super().submit(self._work_for, user)
                self._running[user] += 1
            task = future, partial(function, *arguments, **named)
            self._waiting.setdefault(user, deque()).append(task)
        return future

    def _work_for(self, user: str) -> None:
        while task := self._next_of(user):
            future, work = task
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except BaseException as error:  # noqa: BLE001 - whoever awaits it gets it
                    future.set_exception(error)

    def _next_of(self, user: str) -> Task | None:
        with self._lock:
            if waiting := self._waiting.get(user):
                return waiting.popleft()
            self._waiting.pop(user, None)
            self._running -= Counter([user])
            return None
