"""The jobs in a user's sessions, and in those that are shared with them."""

from typing import Any

from anyio import to_thread
from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page import forms
from labrack_portal.page.visitor import LoggedIn, Offset, Visitor
from labrack_shared import LabrackError
from labrack_shared.workspace.job_lists import JobList
from labrack_shared.workspace.jobs import Job

router = APIRouter(prefix="/jobs")

JOBS_SHOWN = 50
LOG_BYTES = 100_000


@router.get("")
def jobs(visitor: LoggedIn, offset: Offset = 0) -> Response:
    visible = {each.session.id: each for each in visitor.sessions("list jobs")}
    found = JobList.merged(each.session.jobs.all() for each in visible.values())
    found = found.with_first(visitor.portal.workspaces.active_jobs.ids())
    page = [(job, visible[job.mcp_session_id]) for job in found[offset : offset + JOBS_SHOWN]]
    is_idle = all(job.finished for job in found[:JOBS_SHOWN])
    values = {"jobs": page, "total": len(found), "is_idle": is_idle}
    values["cancelling"] = lambda job: _cancelling(visitor, job)
    return visitor.show("jobs.html", offset=offset, shown=JOBS_SHOWN, **values)


@router.get("/job")
def follow(visitor: LoggedIn, job: str) -> Response:
    workspace = visitor.read("follow jobs")
    found = workspace.find_job(job)
    # The state first: a page that says a job has ended is not refreshed, so its log must be whole.
    summary = found.summary()
    log, skipped = found.log_tail(LOG_BYTES)
    values = {"summary": summary, "log": log, "skipped": skipped}
    values |= {"withheld": workspace.withholds(found), **_ending(found)}
    return visitor.show("job.html", job=found, cancelling=_cancelling(visitor, found), **values)


@router.post("/cancel")
async def cancel(visitor: LoggedIn, job: str) -> Response:
    visitor.require_tool("cancel jobs")
    found = await to_thread.run_sync(visitor.read("cancel jobs").find_job, job)
    await visitor.call(_cancelling(visitor, found), job_id=job)
    # Nothing is said, since the job may have ended by itself, and its state tells.
    if visitor.may("follow jobs"):
        return forms.done(visitor.here("/jobs/job", job=job))
    return forms.done(visitor.url("/jobs"))


def _ending(job: Job) -> dict[str, Any]:
    """Why it failed, and the parts of its result or of its error that hold something."""
    outcome = job.outcome or {}
    error = LabrackError.from_json(outcome["failure"]) if "failure" in outcome else None
    parts = error.details if error else outcome.get("result") or {}
    details = {name: value for name, value in parts.items() if value not in ("", None)}
    return {"failure": error and forms.in_words(error), "details": details}


def _cancelling(visitor: Visitor, job: Job) -> str:
    """The action that it would be."""
    is_own = job.spec.caller.user_id == visitor.user.caller.user_id
    return "cancel jobs" if is_own else "cancel the jobs of others"
