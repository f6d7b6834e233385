"""Telling the gateway, which reads no session's storage, that jobs have ended."""

import asyncio
import logging

from labrack_gateway.audit.log import Audit
from labrack_shared import Caller, LabrackError, NotFound
from labrack_shared.workspace.job_indexes import JobEnd
from labrack_shared.workspace.workspaces import Workspaces

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
RETRY_SECONDS = 10


def job_has_ended(workspaces: Workspaces, caller: Caller, job_id: str) -> bool:
    try:
        job = workspaces.open(caller, "read").jobs.find(job_id)
    except NotFound:
        return True
    return job.finished or job.cancel_requested


async def audit_job_ends(workspaces: Workspaces, audit: Audit) -> None:
    """Every replica polls. The data folder's index gives each end to one of them."""

    def write(end: JobEnd) -> None:
        audit.record_job_end(end.caller, end.tool, end.server, end.job_id, end.outcome, end.seconds)

    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            await asyncio.to_thread(workspaces.unaudited_jobs.report, write)
        except (OSError, LabrackError) as error:
            log.error("Cannot record a job's end in the audit, and will try again: %s", error)
            await asyncio.sleep(RETRY_SECONDS)
