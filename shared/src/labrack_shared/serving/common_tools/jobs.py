"""The job tools."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from labrack_shared.call import Call
from labrack_shared.errors import NotFound
from labrack_shared.identity import Caller
from labrack_shared.results import Rows
from labrack_shared.storage.records import read_record
from labrack_shared.tools import Toolset
from labrack_shared.workspace.jobs import UNFINISHED, Job, no_such_job
from labrack_shared.workspace.lab_audience import NOT_FOR_MEMBERS, LabAudience
from labrack_shared.workspace.workspace import may_see_reply, require_role
from labrack_shared.workspace.workspaces import Workspaces

mcp = Toolset()


@mcp.tool(read_only=True)
def job_list(call: Call, offset: Annotated[int, Field(ge=0)] = 0) -> dict[str, Any]:
    """List the session's jobs, newest first."""
    jobs = call.workspace.all_jobs()
    rows = (job.summary() | _whose(call, job) for job in jobs[offset:])
    return {"jobs": Rows(rows, offset=offset, total=len(jobs)), "total": len(jobs)}


@mcp.tool(read_only=True, becomes_job=False)
async def job_status(
    call: Call,
    workspaces: Workspaces,
    job_id: str,
    wait_seconds: Annotated[float, Field(ge=0)] = 0,
) -> dict[str, Any]:
    """A job's state, progress and log, and at the end its `result` or `error`.

    States: queued, running, succeeded, failed, cancelled, lost.

    Args:
        wait_seconds: Wait up to this long (24 at most) for it to end.
    """
    job, caller = await _find(call, workspaces, job_id.strip())
    await job.wait(min(wait_seconds, call.settings.jobs.after_seconds))
    workspaces.locate(caller)  # Their share may have ended meanwhile.
    return await asyncio.to_thread(_status, call, job, caller)


@mcp.tool(destructive=True, becomes_job=False, role="reader")
async def job_cancel(call: Call, workspaces: Workspaces, job_id: str) -> dict[str, Any]:
    """Stop a job and everything that it started."""
    job, caller = await _find(call, workspaces, job_id.strip())
    if job.spec.caller.user_id != caller.user_id:
        require_role(caller, "writer")
    if not job.finished:
        job.request_cancel()
        await job.wait(call.settings.jobs.after_seconds)
    return await asyncio.to_thread(_status, call, job, caller)


async def _find(call: Call, workspaces: Workspaces, job_id: str) -> tuple[Job, Caller]:
    """The job, and the caller as they are in the session that the paths of its result are in."""
    with suppress(NotFound):
        return call.workspace.find_job(job_id), call.caller
    elsewhere = partial(workspaces.find_job, call.caller, job_id)
    if call.token.one_session or not (found := await asyncio.to_thread(elsewhere)):
        raise no_such_job(job_id)
    job, visible = found
    maker = job.spec.caller
    if maker.role == "reader" and maker.user_id == call.caller.user_id:
        with suppress(NotFound):
            return job, workspaces.locate(replace(maker, groups=call.caller.groups))
    is_own = visible.role == "owner"
    membership = None if is_own else visible.session.members.membership_of(call.caller)
    return job, workspaces.locate(
        replace(call.caller, session_id=visible.name, membership=membership)
    )


def _whose(call: Call, job: Job) -> dict[str, str]:
    maker = job.spec.caller
    return {} if maker.user_id == call.caller.user_id else {"user": maker.name or maker.subject}


def _status(call: Call, job: Job, caller: Caller) -> dict[str, Any]:
    about = _whose(call, job)
    if caller.session_id != call.caller.session_id:
        about["session"] = caller.session_id
        call.unsaved_because = f"The job is another session's: give session={caller.session_id!r}."
    elif not all(
        may_see_reply(lab, job) for lab in LabAudience(call.workspace, call.settings).others
    ):
        call.unsaved_because = NOT_FOR_MEMBERS
    if why := call.workspace.withholds(job):
        return job.summary() | about | {"note": why}
    status = job.status() | about
    if status["state"] not in UNFINISHED and (outcome := job.outcome):
        call.images += outcome["images"]
        if job.mcp_session_id == call.session.id:
            # Should this reply be saved as a file, it is the job that made it.
            call.step.take_over(read_record(job.step_file))
            call.step.pending = False
    return status
