"""A user's jobs, in all their sessions."""

from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page.visitor import LoggedIn, Offset, go_to

router = APIRouter(prefix="/jobs")

JOBS_SHOWN = 50
LOG_BYTES = 100_000


@router.get("")
def jobs(visitor: LoggedIn, offset: Offset = 0) -> Response:
    found = [job for session in visitor.sessions("list jobs") for job in session.jobs.all()]
    found.sort(key=lambda job: (job.finished, -job.spec.created))
    return visitor.show("jobs.html", jobs=found, offset=offset, shown=JOBS_SHOWN)


@router.get("/job")
def follow(visitor: LoggedIn, job: str) -> Response:
    found = visitor.read("follow jobs").jobs.find(job)
    # The state first: a page that says a job has ended is not refreshed, so its log must be whole.
    summary = found.summary()
    log, skipped = found.log_tail(LOG_BYTES)
    return visitor.show("job.html", job=found, summary=summary, log=log, skipped=skipped)


@router.post("/cancel")
async def cancel(visitor: LoggedIn, job: str) -> Response:
    await visitor.call("cancel jobs", job_id=job)
    if visitor.may("follow jobs"):
        return go_to(visitor.here("/jobs/job", job=job))
    return go_to(visitor.url("/jobs"))
