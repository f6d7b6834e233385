"""Ending work: all in sessions that are about to go, or that of former members and users."""

import asyncio
import time
from collections.abc import Sequence

from labrack_shared.errors import Conflict
from labrack_shared.workspace.job_indexes import ActiveJobs
from labrack_shared.workspace.jobs import Job
from labrack_shared.workspace.people import People
from labrack_shared.workspace.sessions import Session

GRACE_SECONDS = 4
"""What a server may take to notice the end of a killed job, or that a call must stop."""
POLL_SECONDS = 0.02


async def stop_work(
    active: ActiveJobs, sessions: Sequence[Session], stop_seconds: float, to_be: str
) -> int:
    """Cancel their jobs, end their calls and interpreters, and give the number of jobs.

    It waits, since work that outlived its folder would act on the next session of that name. A
    call that hangs is left behind: `Session.was_deleted` refuses its changes.
    """
    cancelled: set[str] = set()

    def signal() -> list[Job]:
        jobs = [job for session in sessions for job in active.unfinished(session=session.id)]
        shared = (session.id for session in sessions if session.members.all())
        jobs += [job for id_ in shared for job in active.of_members(id_)]
        for job in jobs:
            if job.id not in cancelled:
                cancelled.add(job.id)
                job.request_cancel()
        for session in () if jobs else sessions:  # Jobs first, whose code has time to clean up.
            session.running.stop_code()
        return jobs

    for session in sessions:
        session.running.leave()
    began = jobs_ended = time.monotonic()
    while True:
        jobs, now = await asyncio.to_thread(signal), time.monotonic()
        if jobs:
            jobs_ended = now
        elif all(session.interpreters.is_quiet for session in sessions):
            is_late = now > min(jobs_ended, began + stop_seconds) + GRACE_SECONDS
            if is_late or all(session.running.is_quiet for session in sessions):
                return len(cancelled)
        if now > began + stop_seconds + GRACE_SECONDS:
            raise _still_running(jobs, to_be)
        await asyncio.sleep(POLL_SECONDS)


async def stop_user(active: ActiveJobs, people: People, user_id: str, stop_seconds: float) -> int:
    """Cancel a user's jobs, and end their code in others' sessions. Gives the number of jobs."""
    cancelled: set[str] = set()
    deadline = time.monotonic() + stop_seconds + GRACE_SECONDS

    def signal() -> list[Job]:
        jobs = active.unfinished(user=user_id)
        for job in jobs:
            cancelled.add(job.id)
            job.request_cancel()
        people.stop_code(user_id)
        return jobs

    while (jobs := await asyncio.to_thread(signal)) or not people.work_of(user_id).is_quiet:
        if time.monotonic() > deadline:
            raise _still_running(jobs, "deleted")
        await asyncio.sleep(POLL_SECONDS)
    return len(cancelled)


async def wait_for_former_members(active: ActiveJobs, session: Session, seconds: float) -> bool:
    """Their calls, interpreters and jobs notice by themselves. False if one is still running."""
    deadline = time.monotonic() + seconds

    def has_work() -> bool:
        held = (job.spec.caller.membership for job in active.of_members(session.id))
        jobs_are_entitled = all(map(session.members.holds, filter(None, held)))
        return session.members.has_unentitled_work() or not jobs_are_entitled

    while await asyncio.to_thread(has_work):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(POLL_SECONDS)
    return True


def _still_running(jobs: Sequence[Job], to_be: str) -> Conflict:
    if not jobs:
        return Conflict(f"Nothing was {to_be}: an interpreter has not stopped yet.", "Try again.")
    advice = f"Check that the server {jobs[0].spec.server} is running, and try again."
    return Conflict(f"Nothing was {to_be}: {jobs[0].id} has not stopped yet.", advice)
