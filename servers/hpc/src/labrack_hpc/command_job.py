"""A submitted command, in its job's process: on labrack's machine or on a node."""

import asyncio
import os
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from labrack_hpc.resources import Resources
from labrack_shared import (
    Call,
    Cancelled,
    ExecutionFailed,
    LabrackError,
    LimitExceeded,
    TimedOut,
    save_text,
)
from labrack_shared.boxes.interpreter import CodeRun, Interpreter
from labrack_shared.boxes.launch import Additions
from labrack_shared.boxes.limits import limit_in
from labrack_shared.boxes.quota_monitor import QuotaMonitor
from labrack_shared.boxes.replies import copy_to_log, reply_of
from labrack_shared.boxes.selftest import verify_isolation
from labrack_shared.capacity.monitor import process_monitor
from labrack_shared.errors import SESSION_STOPPED

SLURM_SPARE_SECONDS = 600
"""Slurm keeps the time of its jobs. This is for a cluster that lets them run on."""
SIGNAL_SECONDS = 2
"""Slurm signals all of a job's processes, so the box may end just before this one is told."""
CHECK_SECONDS = 0.5
KEPT_CHARACTERS = 2500


def run_command(call: Call, command: str, resources: Resources) -> dict[str, Any]:
    call.progress("Running")
    stop_job = signal.getsignal(signal.SIGTERM)
    terminated = asyncio.Event()
    try:
        return asyncio.run(_run(call, command, resources, terminated))
    finally:
        signal.signal(signal.SIGTERM, stop_job)
        if terminated.is_set():
            # Now that the box has ended and its files are recorded. The scheduler says why.
            signal.raise_signal(signal.SIGTERM)


async def _run(
    call: Call, command: str, resources: Resources, terminated: asyncio.Event
) -> dict[str, Any]:
    settings = resources.applied_to(call.settings)
    await verify_isolation(settings)  # Here, since a node may differ from the server's machine.
    if _was_revoked(call):
        raise Cancelled(SESSION_STOPPED)
    gpus = _gpus() if resources.gpus else Additions()
    interpreter = await Interpreter.start_in(
        call.workspace, "bash", settings, gpus, process_monitor()
    )
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
    on_slurm = call.job and call.job.spec.request.backend == "slurm"
    seconds = resources.hours * 3600 + (SLURM_SPARE_SECONDS if on_slurm else 0)
    log = partial(copy_to_log, call)
    running = asyncio.create_task(interpreter.run(command, seconds, call.step, log, None, "bash"))
    watching = asyncio.create_task(_watch(call, interpreter, running, terminated))
    try:
        run = await running
        if run.done is None and on_slurm:
            await _wait_for(terminated, SIGNAL_SECONDS)
    finally:
        watching.cancel()
        await interpreter.end(Cancelled("The job has ended."))
    log(run)
    return _result(call, run, await reply_of(call, interpreter, run), resources)


async def _watch(
    call: Call, interpreter: Interpreter, running: asyncio.Task[CodeRun], terminated: asyncio.Event
) -> None:
    monitor = QuotaMonitor()
    monitor.watch(interpreter, call.files.quota)
    await monitor.enforce(call.files.quota)
    while not terminated.is_set():
        if _was_revoked(call):
            return await interpreter.end(Cancelled(SESSION_STOPPED))
        await _wait_for(terminated, CHECK_SECONDS)
    running.cancel()
    return None


async def _wait_for(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


def _was_revoked(call: Call) -> bool:
    return call.job is not None and call.workspace.was_revoked_since(call.job.spec.created)


def _gpus() -> Additions:
    """Slurm says which of the node's GPUs are the job's, and may keep it from the others."""
    visible = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "")}
    return Additions(devices=sorted(Path("/dev").glob("nvidia*")), variables=visible)


def _result(call: Call, run: CodeRun, reply: dict[str, Any], asked: Resources) -> dict[str, Any]:
    """A command that fails is a job that fails, with the same `result`."""
    for stream in ("stdout", "stderr"):
        if len(text := reply[stream]) > KEPT_CHARACTERS:
            reply[stream] = text[-KEPT_CHARACTERS:]
            try:
                where = f"{save_text(call, f'{stream}.txt', text)} has all of it"
            except LabrackError as refusal:
                where = f"the rest could not be saved. {refusal.message}"
            reply["notes"].append(f"This is the end of {stream}; {where.rstrip('.')}.")
    if not reply["notes"]:
        del reply["notes"]
    limits = asked.applied_to(call.settings).sandbox
    details, error = {"result": reply}, run.stop_reason
    if isinstance(error, TimedOut):
        message = f"The job was stopped at its time limit of {asked.hours:g} hours."
        raise TimedOut(message, "Submit it again with more hours.", details=details)
    exited = f"The command exited with code {reply['exit_code']}."
    limit = limit_in(reply["stderr"], limits) if reply["exit_code"] else None
    if error := error or (limit and LimitExceeded(f"{exited} {limit.sentence}", limit.next_step)):
        is_memory = "memory limit" in error.message
        next_step = "Submit it again with more memory_gb." if is_memory else error.next_step
        raise type(error)(error.message, next_step, details=details)
    if run.done and run.done.error:
        raise ExecutionFailed(run.done.error.message, details=details)
    if reply["exit_code"]:
        raise ExecutionFailed(exited, details=details)
    return reply
