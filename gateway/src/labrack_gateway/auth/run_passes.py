"""Passes for code that is running, with which its server calls tools on the user's behalf.

A pass is a random secret kept only in this process's memory. So the user's own token never leaves
the gateway, a run costs no write to the store, and a pass stops working as soon as its run ends.
"""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace

from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Json
from labrack_shared.errors import Unauthenticated
from labrack_shared.identity import Caller
from labrack_shared.protocol.code_runs import ROUTE, RunPass
from labrack_shared.protocol.jobs import is_job_reference

JobProbe = Callable[[Caller, str], bool]
"""Whether the caller's job of that id has ended, or has been told to."""


class RunPasses:
    def __init__(self, inner_url: str, job_has_ended: JobProbe) -> None:
        self._url, self._job_has_ended = inner_url + ROUTE, job_has_ended
        self._principals: dict[str, Principal] = {}
        self._jobs: dict[str, str] = {}
        """Job ids by secret, for the runs that have outlasted their calls."""

    async def with_pass(self, user: Principal, run: Callable[[RunPass], Awaitable[Json]]) -> Json:
        """The result of `run`. Its pass lasts until then, or to the end of the job it became."""
        secret = secrets.token_urlsafe(32)
        self._principals[secret] = replace(user, is_code=True)
        try:
            result = await run(RunPass(self._url, secret))
            if is_job_reference(reply := result.get("structuredContent", {})):
                self._forget_ended()
                self._jobs[secret] = reply["job_id"]
            return result
        finally:
            if secret not in self._jobs:
                del self._principals[secret]

    def principal_of(self, secret: str) -> Principal:
        if secret not in self._principals or self._has_ended(secret):
            raise Unauthenticated(
                "The gateway does not know this run: it has ended, or the gateway has restarted.",
                "Run the code again. If this persists, each gateway's inner_url must be its own.",
            )
        return self._principals[secret]

    def _has_ended(self, secret: str) -> bool:
        job_id = self._jobs.get(secret)
        return job_id is not None and self._job_has_ended(self._principals[secret].caller, job_id)

    def _forget_ended(self) -> None:
        for secret in list(filter(self._has_ended, self._jobs)):
            del self._jobs[secret], self._principals[secret]
