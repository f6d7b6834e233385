"""What is known of an upstream's health, and what each call, listing or check says about it."""

import re
import secrets
import socket
import time
from typing import Literal

from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, Field

from labrack_gateway.routes.models import Problem
from labrack_gateway.upstreams.base import CredentialsRefused, Outage, Unreachable
from labrack_gateway.upstreams.registration import HttpRegistration, Registration
from labrack_shared.errors import ExecutionFailed, LabrackError, TimedOut

Basis = Literal["call", "listing", "check"]

DOWN_STATUSES = (502, 503)
"""What a proxy or a service answers when the service is down. A 500 is one request's failure."""
PROXY_TIMED_OUT = 504
FAILING_SECONDS = 60
"""A gateway that finds an upstream down looks again several times within this."""


class Observation(BaseModel):
    state: Literal["ready", "failed", "unknown"]
    basis: Basis
    time: float = Field(default_factory=time.time)
    error: Problem | None = None
    beyond_checks: bool = False
    """The address may well answer a check while this failure goes on."""
    may_be_filtered: bool = False
    """A check got a connection and no good answer, which a firewall may have caused."""


class HealthRecord(BaseModel):
    """One for each upstream, to which every replica adds."""

    subject: str
    """A digest of what is called, and how. What was known of another address does not count."""
    latest: Observation | None = None
    last_failure: Observation | None = None
    failing_at: dict[str, float] = {}
    """The replicas whose own last attempt failed, each with its time."""
    checks_pass: bool | None = None
    """True once it has answered a check. False once it has worked right after failing one."""

    def add(self, seen: Observation, replica: str) -> None:
        if seen.may_be_filtered and self.checks_pass is not None:
            seen = seen.model_copy(update={"state": "failed" if self.checks_pass else "unknown"})
        is_error = seen.error and not (seen.may_be_filtered and seen.state == "unknown")
        if is_error and not (self.last_failure and self.last_failure.time > seen.time):
            self.last_failure = seen
        others = {name: at for name, at in self.failing().items() if name != replica}
        self.failing_at = others | ({replica: seen.time} if seen.state == "failed" else {})
        known = self.latest
        if (seen.state, seen.basis) == ("ready", "check"):
            self.checks_pass = True
        if known is None or _supersedes(seen, known):
            if known and known.may_be_filtered and seen.state == "ready":
                self.checks_pass = seen.basis == "check"
            self.latest = seen

    def failing(self) -> dict[str, float]:
        since = time.time() - FAILING_SECONDS
        return {name: at for name, at in self.failing_at.items() if at > since}


def replica_name() -> str:
    return f"{socket.gethostname()}/{secrets.token_hex(2)}"


def _supersedes(seen: Observation, known: Observation) -> bool:
    if known.time > seen.time:
        return False
    if seen.basis == "check":
        return seen.state == "failed" or not known.beyond_checks
    return (known.state, seen.state) != ("failed", "unknown")


def judged(
    basis: Basis, error: Exception, registration: Registration | None, *, lists_for_none: bool
) -> Observation | None:
    """What the failure of one user's request says about the upstream, if anything.

    One that the user's arguments or account may have caused only puts the upstream in doubt.
    """
    if isinstance(error, MCPError | ExecutionFailed):
        return Observation(state="ready", basis=basis)
    if not isinstance(error, LabrackError):
        return None
    # Only the first sentence of these errors is sure to hold nothing of the user's.
    problem = problem_of(error, re.split(r"(?<=\.) ", error.message)[0])
    if isinstance(error, Unreachable):
        return Observation(state="failed", basis=basis, error=problem)
    if status := error.details.get("status"):
        if status not in (*DOWN_STATUSES, PROXY_TIMED_OUT):
            return Observation(state="ready", basis=basis, error=problem if status >= 500 else None)
        is_sure = status in DOWN_STATUSES
    elif isinstance(error, CredentialsRefused):
        if registration and registration.auth.mode != "none":
            return None
        # An MCP server is listed with the same key, which tells whether that was the cause.
        is_sure = isinstance(registration, HttpRegistration) and registration.api_key is not None
    elif isinstance(error, Outage | TimedOut):
        is_sure = isinstance(error, Outage) and basis == "listing" and lists_for_none
    else:
        return None
    return Observation(
        state="failed" if is_sure else "unknown", basis=basis, error=problem, beyond_checks=True
    )


def problem_of(error: LabrackError, message: str | None = None) -> Problem:
    return Problem(code=error.code, message=message or error.message, next_step=error.next_step)
