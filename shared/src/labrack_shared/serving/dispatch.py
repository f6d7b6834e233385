"""One call from start to end: the time budget, and the one job that a slow call becomes."""

import asyncio
import inspect
import math
import time
from collections import Counter
from collections.abc import Coroutine, Hashable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

import anyio.to_thread

from labrack_shared.call import Call
from labrack_shared.call_limits import CallQueues
from labrack_shared.errors import (
    CALL_CANCELLED,
    SESSION_STOPPED,
    Cancelled,
    LabrackError,
    RateLimited,
    explain,
)
from labrack_shared.formatting import to_json_value
from labrack_shared.jobs.handover import end_own_part, keep_inputs
from labrack_shared.jobs.places import JobPlace
from labrack_shared.jobs.scheduler import SHUTDOWN_SECONDS, Scheduler
from labrack_shared.programs import programs_run
from labrack_shared.protocol.jobs import follow, is_job_reference
from labrack_shared.results import has_markers, make_reply, with_undo_note
from labrack_shared.settings import Settings
from labrack_shared.storage.full_disk import RETRY_SECONDS, blame_disk, unless_full
from labrack_shared.tools import ToolDefinition
from labrack_shared.workspace.job_inputs import JobInputs
from labrack_shared.workspace.jobs import Job, JobRequest
from labrack_shared.workspace.workspaces import Workspaces

PROGRESS_SECONDS = 0.5
CHECK_SECONDS = 0.5
MAX_CALLS = 200
"""How many calls one user may have under way in a server."""

T = TypeVar("T")
Ending = dict[str, Any] | JobRequest | LabrackError


class Server(Protocol):
    """What a call needs of its server's `Runtime`."""

    settings: Settings
    workspaces: Workspaces
    scheduler: Scheduler
    queues: CallQueues
    threads: anyio.CapacityLimiter
    calls_by_user: Counter[str]

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]: ...


@dataclass(frozen=True)
class Answer:
    data: dict[str, Any]
    failed: bool = False
    images: list[dict[str, str]] = field(default_factory=list)


class Dispatch:
    """Runs a tool, and answers with its result or, past `jobs.after_seconds`, with a job."""

    def __init__(
        self, runtime: Server, tool: ToolDefinition, call: Call, arguments: dict[str, Any]
    ) -> None:
        self._runtime, self._tool, self._call, self._arguments = runtime, tool, call, arguments
        self._is_async = inspect.iscoroutinefunction(tool.function)
        self._is_in_line = False
        self._permit: tuple[Hashable, ...] | None = None
        self._inputs: JobInputs | None = None
        call.queues, calls, user = runtime.queues, runtime.calls_by_user, call.caller.user_id
        # The tools that follow and stop work are those that never become jobs.
        if tool.becomes_job and not call.job and calls[user] >= MAX_CALLS:
            advice = "Wait for some to end, or cancel them."
            raise RateLimited(f"You have {MAX_CALLS} calls under way, the limit.", advice)
        self._work = runtime.start(self._run_in_session())
        calls[user] += 1
        self._work.add_done_callback(lambda _: calls.subtract([user]))

    async def answer(self) -> Answer:
        runtime, call = self._runtime, self._call
        deadline = time.monotonic() + runtime.settings.jobs.after_seconds
        try:
            if self._tool.becomes_job:
                await self._wait_until(deadline)
            elif call.caller.membership:
                await self._wait_until(math.inf)
            else:  # It may itself be what stops the session's work.
                await asyncio.wait([self._work])
            if not self._work.done():
                # Shielded: once there is a job, something must record its end.
                job = await asyncio.shield(runtime.start(self._become_job()))
                return await self._hand_out(job)
        except BaseException as error:
            self._cancel(error.message if isinstance(error, Cancelled) else None)
            raise
        ending = self._work.result()
        if not isinstance(ending, JobRequest):
            return self._answer_of(ending)
        job = await asyncio.to_thread(runtime.scheduler.submit, call, ending, self._inputs)
        await asyncio.to_thread(end_own_part, call, job)
        if ending.wait:
            await self._follow(job, deadline - time.monotonic())
        return _outcome_of(job) if ending.wait and job.finished else await self._hand_out(job)

    def go_on_as(self, job: Job, place: JobPlace | None = None) -> None:
        """Let the call's progress, cancel and end be those of a job that the scheduler adopted."""
        self._call.job = job
        cancel = partial(asyncio.get_running_loop().call_soon_threadsafe, self._cancel)
        self._runtime.scheduler.on_cancel(job, cancel)
        place = place or JobPlace(self._runtime.scheduler, self._call, job)
        self._runtime.start(self._record_outcome(job, place))

    async def _wait_until(self, deadline: float) -> None:
        """Deleting a session cancels its jobs. A call that is no job yet must notice by itself."""
        while not self._work.done() and (left := deadline - time.monotonic()) > 0:
            done, _ = await asyncio.wait([self._work], timeout=min(left, CHECK_SECONDS))
            if not done and self._permit and self._call.workspace.must_stop(self._permit):
                raise Cancelled(SESSION_STOPPED)

    async def _run_in_session(self) -> Ending:
        """While it runs the session is not idle, and a close leaves its temporary files."""
        workspace, session = self._call.workspace, self._call.session
        try:
            with workspace.at_work():
                self._permit = workspace.permit()
                ending = await self._run_and_record()
                if self._call.files.watcher:  # A call that only looks does not count as use.
                    session.marker.note_use()
                return ending
        finally:
            if not (session.make or session.marker.exists):
                await asyncio.to_thread(session.remove_temporary)

    async def _run_and_record(self) -> Ending:
        programs_run.set(self._call.step.programs_run)
        ending: Ending = Cancelled(CALL_CANCELLED)
        try:
            ending = await self._run()
        except asyncio.CancelledError as cancel:
            ending = Cancelled(str(cancel)) if cancel.args else ending
            raise
        finally:
            # A job's process goes on with the step, and records it when it ends.
            if not isinstance(ending, JobRequest):
                await self._call.step.finish_async(self._answer_of(ending).data)
        return ending

    async def _run(self) -> Ending:
        call = self._call
        try:
            async with AsyncExitStack() as held:
                await self._take_turn(held)
                if not self._is_async:
                    return await anyio.to_thread.run_sync(
                        self._run_in_thread, limiter=self._runtime.threads, abandon_on_cancel=True
                    )
                result = await self._tool.function(**self._arguments)
            if has_markers(result) or isinstance(result, JobRequest):
                return await asyncio.to_thread(self._ending_of, result)
            return self._ending_of(result)
        except asyncio.CancelledError:
            call.cancelled.set()
            raise
        except Exception as error:  # noqa: BLE001 - this is the edge
            return with_undo_note(call, blame_disk(explain(error), call.settings.data_dir))
        finally:
            if call.has_scratch:
                await asyncio.to_thread(call.remove_scratch)

    async def _take_turn(self, held: AsyncExitStack) -> None:
        self._call.raise_if_cancelled()
        if limit := self._tool.limit:
            self._is_in_line = True
            try:
                await held.enter_async_context(self._call.turn(limit))
            finally:
                self._is_in_line = False

    def _run_in_thread(self) -> Ending:
        return self._ending_of(self._tool.function(**self._arguments))

    def _ending_of(self, result: object) -> Ending:
        if not isinstance(result, JobRequest):
            return make_reply(self._call, result)
        # As part of the call, so that the time budget holds while a large input is copied.
        self._inputs = keep_inputs(self._call, result)
        if self._inputs and self._call.cancelled.is_set():
            self._inputs.release()
            self._call.raise_if_cancelled()
        return result

    def _cancel(self, why: str | None = None) -> None:
        """A coroutine is cancelled. A thread can only be told, and is left to stop by itself.

        `why` is given where the call ends because its session or its server does.
        """
        if not self._call.cancelled.is_set():
            self._call.cancelled.set()
            if self._is_async or self._is_in_line:
                self._work.cancel(why)

    async def _become_job(self) -> Job:
        call = self._call
        job = await asyncio.to_thread(self._runtime.scheduler.adopt, call, self._tool.restartable)
        call.job, place = job, JobPlace(self._runtime.scheduler, call, job)
        try:
            if call.last_progress:
                job.set_progress(call.last_progress)
            await place.update()
        finally:
            self.go_on_as(job, place)
        return job

    async def _record_outcome(self, job: Job, place: JobPlace) -> None:
        """End the job as the call ends, or queue it again if the call asks for a process."""
        scheduler, call = self._runtime.scheduler, self._call
        try:
            while not (await asyncio.wait([self._work], timeout=CHECK_SECONDS))[0]:
                await place.update()
            ending = None if self._work.cancelled() else self._work.result()
            if isinstance(ending, LabrackError) and not call.cancelled.is_set():
                # If the host is stopping, that is the cause, and the next server will say so.
                await asyncio.sleep(min(SHUTDOWN_SECONDS, call.settings.jobs.after_seconds))
            inputs = self._inputs
            if isinstance(ending, JobRequest) and not call.cancelled.is_set():
                try:
                    return await asyncio.to_thread(scheduler.requeue, job, call, ending, inputs)
                except (LabrackError, OSError) as error:
                    ending = explain(error)
            while True:
                with unless_full():
                    return self._finish(job, ending)
                await asyncio.sleep(RETRY_SECONDS)  # The result is kept until there is room for it.
        finally:
            scheduler.release(job)

    def _finish(self, job: Job, ending: Ending | None) -> None:
        named = ending["job_id"] if isinstance(ending, dict) and is_job_reference(ending) else None
        if named and (earlier := self._call.workspace.jobs.find(named)).finished:
            job.finish_as(earlier)
        elif isinstance(ending, dict):
            job.finish("succeeded", ending, self._call.images)
        elif isinstance(ending, LabrackError) and not self._call.cancelled.is_set():
            job.finish("failed", ending, self._call.images)
        else:
            job.finish("cancelled", ending if isinstance(ending, LabrackError) else None)

    async def _follow(self, job: Job, seconds: float) -> None:
        """Wait for a job that the caller does not know of yet, so that only we can cancel it."""

        async def status_of(_: str) -> dict[str, Any]:
            await job.wait(PROGRESS_SECONDS)
            return job.reference()

        def tell(status: dict[str, Any]) -> None:
            if "progress" in status and self._call.on_progress:
                self._call.on_progress(status["progress"])

        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await follow(job.reference(), status_of, tell)
        except asyncio.CancelledError:
            # A job with a key is left running for the retry that finds it again.
            if job.spec.request.key is None:
                job.request_cancel()
            else:
                self._runtime.workspaces.unaudited_jobs.add(job)
            raise

    async def _hand_out(self, job: Job) -> Answer:
        await asyncio.to_thread(self._runtime.workspaces.unaudited_jobs.add, job)
        return Answer(job.reference())

    def _answer_of(self, ending: dict[str, Any] | LabrackError) -> Answer:
        if isinstance(ending, LabrackError):
            return Answer(to_json_value(ending.as_json()), True, self._call.images)
        return Answer(ending, False, self._call.images)


def _outcome_of(job: Job) -> Answer:
    outcome = job.outcome or {}
    if outcome["state"] == "succeeded":
        return Answer(outcome["result"], False, outcome["images"])
    failure = outcome.get("failure") or Cancelled("The job was cancelled.").as_json()
    return Answer({**failure, "job_id": job.id}, True, outcome["images"])
