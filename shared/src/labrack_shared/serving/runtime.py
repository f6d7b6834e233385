"""What one running server holds, and its housekeeping."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import anyio

from labrack_shared.call import Call
from labrack_shared.files import SessionFiles
from labrack_shared.identity import Caller
from labrack_shared.jobs.scheduler import Scheduler
from labrack_shared.monitoring.tracing import open_tracer
from labrack_shared.settings import Settings
from labrack_shared.tools import Toolset
from labrack_shared.workspace.sessions import Sessions

log = logging.getLogger(__name__)

TICK_SECONDS = 0.2
THREADS_PER_USER = 16
FROM_CALL: dict[type, Callable[[Call], object]] = {
    Call: lambda call: call,
    Caller: lambda call: call.caller,
    SessionFiles: lambda call: call.files,
    Settings: lambda call: call.settings,
}


class Runtime:
    def __init__(self, name: str, toolset: Toolset, settings: Settings) -> None:
        self.settings = settings
        self.sessions = Sessions(settings)
        backends = {kind: make(settings) for kind, make in toolset.job_backends.items()}
        self.scheduler = Scheduler(settings, name, backends)
        self.tracer = open_tracer(settings.tracing, name)
        self.tasks: set[asyncio.Task[Any]] = set()
        # One pool for each user, so that nobody's slow calls hold up another's.
        self.threads: dict[str, anyio.CapacityLimiter] = defaultdict(
            lambda: anyio.CapacityLimiter(THREADS_PER_USER)
        )
        self._providers = toolset.providers
        self._provided: dict[type, object] = {Sessions: self.sessions, Scheduler: self.scheduler}

    @staticmethod
    def injectable(toolset: Toolset) -> set[type]:
        return {*FROM_CALL, Sessions, Scheduler, *toolset.providers}

    def resolve(self, kind: type, call: Call) -> object:
        return FROM_CALL[kind](call) if kind in FROM_CALL else self._provided[kind]

    def keep(self, task: asyncio.Task[Any]) -> None:
        """Let a task go on after its request, until the server stops."""
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(self.tracer.close)
            for kind, provider in self._providers.items():
                made = asynccontextmanager(provider)(self.settings)
                self._provided[kind] = await stack.enter_async_context(made)
            sweep_seconds = min(60, self.settings.sessions.idle_seconds / 2)
            self.keep(asyncio.create_task(_every(TICK_SECONDS, self.scheduler.tick)))
            self.keep(asyncio.create_task(_every(sweep_seconds, self._close_idle_sessions)))
            try:
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    for task in self.tasks:
                        task.cancel()
                    await asyncio.gather(*self.tasks, return_exceptions=True)

    def _close_idle_sessions(self) -> None:
        for session in self.sessions.idle():
            if self.scheduler.active(session=session.id):
                session.touch()
            else:
                session.close()


async def _every(seconds: float, chore: Callable[[], None]) -> None:
    while True:
        try:
            await asyncio.to_thread(chore)
        except Exception:
            log.exception("Housekeeping failed, and will be tried again")
            await asyncio.sleep(1)
        await asyncio.sleep(seconds)
