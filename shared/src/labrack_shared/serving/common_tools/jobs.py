"""The job tools."""

from typing import Annotated, Any

from pydantic import Field

from labrack_shared.call import Call
from labrack_shared.results import Rows
from labrack_shared.storage.records import read_record
from labrack_shared.tools import Toolset
from labrack_shared.workspace.jobs import UNFINISHED, Job

mcp = Toolset()


@mcp.tool(read_only=True)
def job_list(call: Call, offset: Annotated[int, Field(ge=0)] = 0) -> dict[str, Any]:
    """List the session's jobs, newest first."""
    jobs = call.workspace.jobs.all()
    page = Rows((job.summary() for job in jobs[offset:]), offset=offset, total=len(jobs))
    return {"jobs": page, "total": len(jobs)}


@mcp.tool(read_only=True, becomes_job=False)
async def job_status(
    call: Call, job_id: str, wait_seconds: Annotated[float, Field(ge=0)] = 0
) -> dict[str, Any]:
    """A job's state, progress and log, and at the end its `result` or `error`.

    States: queued, running, succeeded, failed, cancelled, lost.

    Args:
        wait_seconds: Wait up to this long (24 at most) for it to end.
    """
    job = call.workspace.jobs.find(job_id.strip())
    await job.wait(min(wait_seconds, call.settings.jobs.after_seconds))
    return _status(call, job)


@mcp.tool(destructive=True, becomes_job=False)
async def job_cancel(call: Call, job_id: str) -> dict[str, Any]:
    """Stop a job and everything that it started."""
    job = call.workspace.jobs.find(job_id.strip())
    if not job.finished:
        job.request_cancel()
        await job.wait(call.settings.jobs.after_seconds)
    return _status(call, job)


def _status(call: Call, job: Job) -> dict[str, Any]:
    status = job.status()
    if status["state"] not in UNFINISHED and (outcome := job.outcome):
        call.images += outcome["images"]
        # Should this reply be saved as a file, it is the job that made it.
        call.step.take_over(read_record(job.step_file))
        call.step.pending = False
    return status
