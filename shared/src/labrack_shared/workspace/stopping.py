"""Ending all work in sessions that are about to be deleted."""

import time
from collections.abc import Sequence

from labrack_shared.errors import Conflict
from labrack_shared.workspace.job_indexes import ActiveJobs
from labrack_shared.workspace.jobs import Job
from labrack_shared.workspace.sessions import Session

GRACE_SECONDS = 4
"""What a server may take to notice the end of a killed job."""
POLL_SECONDS = 0.02


def stop_work(active: ActiveJobs, sessions: Sequence[Session], stop_seconds: float) -> int:
    """Cancel their jobs, end their calls and interpreters, and give the number of jobs. It blocks.

    It waits, since work that outlived its folder would act on the next session of that name.
    """
    cancelled, deadline = set[str](), time.monotonic() + stop_seconds + GRACE_SECONDS
    for session in sessions:
        session.running.leave()
    while True:
        jobs = [job for session in sessions for job in active.unfinished(session=session.id)]
        for job in jobs:
            if job.id not in cancelled:
                cancelled.add(job.id)
                job.request_cancel()
        if not jobs:  # Their code has had its time to clean up.
            for session in sessions:
                session.running.stop_code()
            if all(s.running.is_quiet and s.interpreters.is_quiet for s in sessions):
                return len(cancelled)
        if time.monotonic() > deadline:
            raise _still_running(jobs)
        time.sleep(POLL_SECONDS)


def _still_running(jobs: Sequence[Job]) -> Conflict:
    if not jobs:
        return Conflict("Nothing was deleted: a call has not stopped yet.", "Try again.")
    advice = f"Check that the server {jobs[0].spec.server} is running, and try again."
    return Conflict(f"Nothing was deleted: {jobs[0].id} has not stopped yet.", advice)
