"""Passes for code that is running, with which its server calls tools on the user's behalf.

A pass is a random key to this process's memory. So the user's own token stays here, a run that
calls no tool costs no write to the store, and a pass is worthless the moment that its run ends.
"""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace

from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Json
from labrack_shared.errors import Unauthenticated
from labrack_shared.protocol.code_runs import ROUTE, RunPass
from labrack_shared.protocol.jobs import is_job_reference
from labrack_shared.workspace.jobs import Job, find_job
from labrack_shared.workspace.sessions import Sessions


class Runs:
    def __init__(self, inner_url: str, sessions: Sessions) -> None:
        self._url, self._sessions = inner_url + ROUTE, sessions
        self._principals: dict[str, Principal] = {}
        self._jobs: dict[str, Job] = {}
        """By secret, for the runs that have outlasted their calls."""

    async def admit(self, user: Principal, run: Callable[[RunPass], Awaitable[Json]]) -> Json:
        """The result of `run`. Its pass lasts until then, or to the end of the job it became."""
        secret = secrets.token_urlsafe(32)
        self._principals[secret] = replace(user, is_code=True)
        try:
            result = await run(RunPass(self._url, secret))
            if is_job_reference(reply := result.get("structuredContent", {})):
                self._forget_ended()
                self._jobs[secret] = find_job(self._sessions.get(user.caller), reply["job_id"])
            return result
        finally:
            if secret not in self._jobs:
                del self._principals[secret]

    def principal_of(self, secret: str) -> Principal:
        job = self._jobs.get(secret)
        if secret not in self._principals or (job and _has_ended(job)):
            raise Unauthenticated(
                "The gateway does not know this run: it has ended, or the gateway has restarted.",
                "Run the code again. If this persists, each gateway's inner_url must be its own.",
            )
        return self._principals[secret]

    def _forget_ended(self) -> None:
        for secret, job in list(self._jobs.items()):
            if _has_ended(job):
                del self._jobs[secret], self._principals[secret]


def _has_ended(job: Job) -> bool:
    return job.finished or job.cancel_requested or not job.folder.exists()
