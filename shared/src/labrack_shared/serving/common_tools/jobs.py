"""The job tools."""

from typing import Annotated, Any

from pydantic import Field

from labrack_shared.call import Call
from labrack_shared.replies import items_within, room_for
from labrack_shared.serving.dispatch import wait_for
from labrack_shared.storage.records import read_record
from labrack_shared.tools import Toolset
from labrack_shared.workspace.jobs import Job, find_job, jobs_of

mcp = Toolset()


@mcp.tool(read_only=True)
def job_list(call: Call, offset: Annotated[int, Field(ge=0)] = 0) -> dict[str, Any]:
    """List the session's jobs, newest first."""
    jobs = jobs_of(call.session)
    page = items_within((job.summary() for job in jobs[offset:]), room_for() - 100)
    more = {"next_offset": offset + len(page)} if offset + len(page) < len(jobs) else {}
    return {"jobs": page, "total": len(jobs), **more}


@mcp.tool(read_only=True, becomes_job=False)
async def job_status(
    call: Call, job_id: str, wait_seconds: Annotated[float, Field(ge=0)] = 0
) -> dict[str, Any]:
    """A job's state, progress and log, and at the end its `result` or `error`.

    States: queued, running, succeeded, failed, cancelled, lost.

    Args:
        wait_seconds: Wait up to this long (24 at most) for it to end.
    """
    job = find_job(call.session, job_id.strip())
    await wait_for(job, min(wait_seconds, call.settings.jobs.after_seconds))
    return _status(call, job)


@mcp.tool(destructive=True, becomes_job=False)
async def job_cancel(call: Call, job_id: str) -> dict[str, Any]:
    """Stop a job and everything that it started."""
    job = find_job(call.session, job_id.strip())
    if not job.finished:
        job.request_cancel()
        await wait_for(job, call.settings.jobs.after_seconds)
    return _status(call, job)


def _status(call: Call, job: Job) -> dict[str, Any]:
    status = job.summary()
    if progress := job.progress:
        status["progress"] = progress
    if tail := job.log_tail():
        status["log_tail"] = tail
    if status["state"] in ("queued", "running"):
        return status | ({"cancel_requested": True} if job.cancel_requested else {})
    outcome = job.outcome or {}
    call.images += outcome["images"]
    # Should this reply be saved as a file, it is the job that made it.
    call.step.take_over(read_record(job.step_file))
    call.step.pending = False
    if "result" in outcome:
        status["result"] = outcome["result"]
    return {**outcome.get("failure", {}), **status}
