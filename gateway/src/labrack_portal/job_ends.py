"""Telling the gateway, which reads no session's storage, that jobs have ended."""

from labrack_shared.errors import NotFound
from labrack_shared.identity import Caller
from labrack_shared.workspace.jobs import find_job
from labrack_shared.workspace.sessions import Sessions


def job_has_ended(sessions: Sessions, caller: Caller, job_id: str) -> bool:
    try:
        job = find_job(sessions.get(caller), job_id)
    except NotFound:
        return True
    return job.finished or job.cancel_requested
