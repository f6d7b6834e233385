"""What one running server holds, and its housekeeping."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import Context
from typing import Any, TypeVar

from anyio import CancelScope, CapacityLimiter

from labrack_shared.call import Call
from labrack_shared.call_limits import CallQueues
from labrack_shared.capacity.monitor import monitoring_process
from labrack_shared.errors import explain
from labrack_shared.files import SessionFiles
from labrack_shared.identity import Caller
from labrack_shared.jobs.scheduler import Scheduler
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.monitoring.tracing import Tracer
from labrack_shared.queues import UserThreads
from labrack_shared.replies import whole_limit
from labrack_shared.serving.dispatch import Dispatch
from labrack_shared.serving.schema import Signature
from labrack_shared.settings import Settings
from labrack_shared.storage.records import read_record
from labrack_shared.tools import Toolset
from labrack_shared.workspace.housekeeping import Housekeeping
from labrack_shared.workspace.jobs import Job
from labrack_shared.workspace.workspaces import Workspaces

log = logging.getLogger(__name__)

T = TypeVar("T")

TICK_SECONDS = 0.2
HOUSEKEEPING_SHARE = 0.05
USAGE_SECONDS = 2
INJECTED: dict[type, Callable[[Any, Call], object]] = {
    Call: lambda _, call: call,
    Caller: lambda _, call: call.caller,
    SessionFiles: lambda _, call: call.files,
    Settings: lambda _, call: call.settings,
    Workspaces: lambda runtime, _: runtime.workspaces,
    Scheduler: lambda runtime, _: runtime.scheduler,
}


class Runtime:
    def __init__(self, name: str, toolset: Toolset, settings: Settings) -> None:
        self.settings = settings
        self.workspaces = Workspaces(settings)
        backends = {kind: make(settings) for kind, make in toolset.job_backends.items()}
        self.scheduler = Scheduler(name, self.workspaces, backends, self._run_again_soon)
        self.tracer = Tracer(name, settings.tracing.url)
        self._tasks: set[asyncio.Task[Any]] = set()
        self.queues = CallQueues()
        self.threads = CapacityLimiter(math.inf)  # Each tool's `CallLimit` bounds them.
        self.calls_by_user = Counter[str]()
        self._toolset = toolset
        self._loop: asyncio.AbstractEventLoop
        self._provided: dict[type, object] = {}

    @staticmethod
    def injectable(toolset: Toolset) -> set[type]:
        return {*INJECTED, *toolset.providers}

    def resolve(self, kind: type, call: Call) -> object:
        return INJECTED[kind](self, call) if kind in INJECTED else self._provided[kind]

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A task that goes on after its request, until the server stops."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(UserThreads())
        async with AsyncExitStack() as stack:
            stack.callback(self.tracer.close)
            stack.enter_context(monitoring_process(self.settings))
            for kind, provider in self._toolset.providers.items():
                made = asynccontextmanager(provider)(self.settings)
                self._provided[kind] = await stack.enter_async_context(made)
            sweep_seconds = min(60, self.settings.sessions.idle_seconds / 2)
            self.start(_every(TICK_SECONDS, self.scheduler.tick))
            chores = Housekeeping(self.workspaces)
            for chore in (chores.close_idle, chores.sweep_versions, chores.audit_usage):
                self.start(_every(sweep_seconds, chore))
            self.start(_every(USAGE_SECONDS, chores.reconcile_usage))
            try:
                yield
            finally:
                self.scheduler.stop()
                with CancelScope(shield=True):
                    for task in self._tasks:
                        task.cancel("labrack was stopped or restarted.")
                    await asyncio.gather(*self._tasks, return_exceptions=True)

    def _run_again_soon(self, job: Job) -> None:
        # A new context: the scheduler may be running within somebody else's call.
        self._loop.call_soon_threadsafe(self._run_again, job, context=Context())

    def _run_again(self, job: Job) -> None:
        """Make the slow call anew that was running as this job when the last server ended."""
        spec = job.spec
        current_caller.set(spec.caller)
        try:
            tool = {tool.name: tool for tool in self._toolset.tools}[spec.tool]
            signature = Signature(tool.function, self.injectable(self._toolset))
            given = signature.parse(spec.request.arguments)
            workspace = self.workspaces.open(spec.caller, "work", tool=spec.tool, create=False)
            call = Call(spec.tool, spec.caller, workspace, self.settings, job=job)
            # It reads its files anew, and what it wrote last time belongs to that attempt.
            step = read_record(job.step_file)
            call.step.take_over(step and step | {"inputs": [], "outputs": [], "deleted": []})
            whole_limit.set(self.settings.limits.max_result if call.step.called_by else None)
            given |= {name: self.resolve(kind, call) for name, kind in signature.injected.items()}
            Dispatch(self, tool, call, given).go_on_as(job)
        except Exception as error:  # noqa: BLE001 - this is the edge
            try:
                job.finish("failed", explain(error))
            finally:
                self.scheduler.release(job)


async def _every(seconds: float, task: Callable[[], None]) -> None:
    """Or less often, if it would take more than its share of the server's CPU."""

    def cpu_of_task() -> float:
        began = time.thread_time()
        task()
        return time.thread_time() - began

    while True:
        try:
            pause = max(seconds, await asyncio.to_thread(cpu_of_task) / HOUSEKEEPING_SHARE)
        except Exception:
            log.exception("Housekeeping failed, and will be tried again")
            pause = seconds + 1
        await asyncio.sleep(pause)
