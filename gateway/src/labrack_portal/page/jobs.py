"""A user's jobs, in all their sessions."""

from contextlib import suppress

from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page.files import Offset
from labrack_portal.page.visitor import InSession, LoggedIn, go_to
from labrack_shared.workspace.jobs import Job, find_job, jobs_of

router = APIRouter(prefix="/jobs")

JOBS_SHOWN = 50
LOG_BYTES = 100_000


@router.get("")
def jobs(visitor: LoggedIn, offset: Offset = 0) -> Response:
    visitor.require("list jobs")
    sessions = visitor.portal.sessions.of_user(visitor.user.caller.user_id)
    found = [job for session in sessions for job in jobs_of(session)]
    found.sort(key=lambda job: (job.finished, -job.spec.created))
    return visitor.show("jobs.html", jobs=found, offset=offset, shown=JOBS_SHOWN)


@router.get("/job")
def follow(visitor: InSession, job: str) -> Response:
    visitor.require("follow jobs")
    found = find_job(visitor.session, job)
    # The state first: a page that says a job has ended is not refreshed, so its log must be whole.
    summary = found.summary()
    log, skipped = _end_of_log(found)
    return visitor.show("job.html", job=found, summary=summary, log=log, skipped=skipped)


@router.post("/cancel")
async def cancel(visitor: InSession, job: str) -> Response:
    await visitor.call("cancel jobs", job_id=job)
    if visitor.may("follow jobs"):
        return go_to(visitor.here("/jobs/job", job=job))
    return go_to(visitor.url("/jobs"))


def _end_of_log(job: Job) -> tuple[str, int]:
    """The last `LOG_BYTES` of the log, and how many bytes were skipped."""
    with suppress(FileNotFoundError), job.log_file.open("rb") as log:
        skipped = log.seek(max(0, job.log_file.stat().st_size - LOG_BYTES))
        return log.read(LOG_BYTES).decode(errors="replace"), skipped
    return "", 0
