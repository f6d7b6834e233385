"""One call from start to end: injection, the time budget, and what becomes of slow work."""

import asyncio
import inspect
import time
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import anyio.to_thread

from labrack_shared.call import Call
from labrack_shared.errors import Cancelled, LabrackError, explain
from labrack_shared.formatting import to_json_value
from labrack_shared.jobs import Job, JobRequest
from labrack_shared.programs import programs_run
from labrack_shared.results import has_markers, make_reply
from labrack_shared.serving.runtime import Runtime
from labrack_shared.storage.full_disk import RETRY_SECONDS, blame_disk, unless_full
from labrack_shared.tools import ToolDefinition

POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Answer:
    data: dict[str, Any]
    failed: bool = False
    images: list[dict[str, str]] = field(default_factory=list)


async def dispatch(
    runtime: Runtime, tool: ToolDefinition, call: Call, arguments: dict[str, Any]
) -> Answer:
    """Run a tool, and answer with its result or, past `jobs.after_seconds`, with a job."""
    budget = runtime.settings.jobs.after_seconds
    deadline = time.monotonic() + budget
    work = asyncio.create_task(_run_and_record(runtime, tool, call, arguments))
    runtime.keep(work)
    try:
        await asyncio.wait([work], timeout=budget if tool.becomes_job else None)
        if not work.done():
            job, lock = await asyncio.to_thread(runtime.scheduler.adopt, call)
            call.job = job
            if call.last_progress:
                job.set_progress(call.last_progress)
            runtime.keep(asyncio.create_task(_see_through(runtime, tool, work, call, job, lock)))
            return _job_reference(job)
    except BaseException:
        _cancel(tool, work, call)
        raise
    ending = work.result()
    if not isinstance(ending, JobRequest):
        return _answer(ending, call)
    job = await asyncio.to_thread(runtime.scheduler.submit, call, ending)
    if ending.wait:
        await _wait_or_cancel(job, call, deadline - time.monotonic())
    return _answer_of(job) if ending.wait and job.finished else _job_reference(job)


async def wait_for(job: Job, seconds: float) -> None:
    """Return when the job has ended, or after `seconds`."""
    deadline = time.monotonic() + seconds
    while not job.finished and (left := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(POLL_SECONDS, left))


async def _run_and_record(
    runtime: Runtime, tool: ToolDefinition, call: Call, arguments: dict[str, Any]
) -> dict[str, Any] | JobRequest | LabrackError:
    programs_run.set(call.step.programs_run)
    ending: dict[str, Any] | JobRequest | LabrackError = Cancelled("The call was cancelled.")
    try:
        ending = await _run(runtime, tool, call, arguments)
    finally:
        # A job goes on with the step, and records it when it ends.
        if call.step.pending and not isinstance(ending, JobRequest):
            reply = _answer(ending, call).data
            if call.step.is_quick():
                call.step.finish(reply)
            else:
                await asyncio.to_thread(call.step.finish, reply)
    return ending


async def _run(
    runtime: Runtime, tool: ToolDefinition, call: Call, arguments: dict[str, Any]
) -> dict[str, Any] | JobRequest | LabrackError:
    try:
        if inspect.iscoroutinefunction(tool.function):
            result = await tool.function(**arguments)
            if has_markers(result):
                result = await asyncio.to_thread(make_reply, call, result)
        else:
            result = await anyio.to_thread.run_sync(
                partial(_unless_cancelled, tool, call, arguments),
                limiter=runtime.threads[call.caller.user_id],
                abandon_on_cancel=True,
            )
        return result if isinstance(result, JobRequest) else dict(to_json_value(result))
    except asyncio.CancelledError:
        call.cancelled.set()
        raise
    except Exception as error:  # noqa: BLE001 - this is the edge
        return blame_disk(explain(error), runtime.settings.data_dir)
    finally:
        if call.has_scratch:
            await asyncio.to_thread(call.end)  # Removing it can take long, and others would wait.


def _unless_cancelled(tool: ToolDefinition, call: Call, arguments: dict[str, Any]) -> object:
    call.raise_if_cancelled()  # It may have waited long for a thread.
    result = tool.function(**arguments)
    return make_reply(call, result) if has_markers(result) else result


def _cancel(tool: ToolDefinition, work: asyncio.Task[Any], call: Call) -> None:
    """A coroutine is cancelled. A thread can only be told, and is left to stop by itself."""
    call.cancelled.set()
    if inspect.iscoroutinefunction(tool.function):
        work.cancel()


async def _see_through(
    runtime: Runtime,
    tool: ToolDefinition,
    work: asyncio.Task[Any],
    call: Call,
    job: Job,
    lock: IO[bytes],
) -> None:
    """Record how a call that became a job ends. Without an outcome, the job reads as lost."""
    with lock:
        while not work.done():
            await asyncio.wait([work], timeout=2 * POLL_SECONDS)
            if job.cancel_requested and not call.cancelled.is_set():
                _cancel(tool, work, call)
        ending = Cancelled("The call was cancelled.") if work.cancelled() else work.result()
        if isinstance(ending, JobRequest) and not call.cancelled.is_set():
            try:
                next_job = await asyncio.to_thread(runtime.scheduler.submit, call, ending)
                ending = _job_reference(next_job).data
            except LabrackError as error:
                ending = error
        while True:
            with unless_full():
                return _finish(job, call, ending)
            await asyncio.sleep(RETRY_SECONDS)  # The result is kept until there is room for it.


def _finish(job: Job, call: Call, ending: dict[str, Any] | JobRequest | LabrackError) -> None:
    if isinstance(ending, dict):
        job.finish("succeeded", ending, call.images)
    elif isinstance(ending, LabrackError) and not call.cancelled.is_set():
        job.finish("failed", ending, call.images)
    else:
        job.finish("cancelled", ending if isinstance(ending, LabrackError) else None)


async def _wait_or_cancel(job: Job, call: Call, seconds: float) -> None:
    """Wait for a job that the caller does not know of yet, so that only we can cancel it."""
    deadline = time.monotonic() + seconds
    told = None
    try:
        while not job.finished and (left := deadline - time.monotonic()) > 0:
            await wait_for(job, min(left, 0.5))
            if (progress := job.progress) and progress != told and call.on_progress:
                call.on_progress(told := progress)
    except asyncio.CancelledError:
        # A job with a key is left running for the retry that finds it again.
        if job.spec.request.key is None:
            job.request_cancel()
        raise


def _answer(ending: dict[str, Any] | LabrackError, call: Call) -> Answer:
    if isinstance(ending, LabrackError):
        return Answer(to_json_value(ending.as_json()), True, call.images)
    return Answer(ending, False, call.images)


def _answer_of(job: Job) -> Answer:
    outcome = job.outcome or {}
    if outcome["state"] == "succeeded":
        return Answer(outcome["result"], False, outcome["images"])
    failure = outcome.get("failure") or Cancelled("The job was cancelled.").as_json()
    return Answer({**failure, "job_id": job.id}, True, outcome["images"])


def _job_reference(job: Job) -> Answer:
    reference: dict[str, Any] = {"job_id": job.id, "state": job.state}
    if progress := job.progress:
        reference["progress"] = progress
    return Answer({**reference, "next_step": "Call job_status with this job_id for the result."})
