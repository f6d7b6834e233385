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
from labrack_shared.errors import ExecutionFailed, LabrackError, TimedOut

Basis = Literal["call", "listing", "check"]

DOWN_STATUSES = (502, 503, 504)
"""What a proxy or a service answers when the service is down. A 500 is one request's failure."""
FAILING_SECONDS = 60
"""A gateway that finds an upstream down looks again several times within this."""


class Observation(BaseModel):
    state: Literal["ready", "failed", "unknown"]
    basis: Basis
    time: float = Field(default_factory=time.time)
    error: Problem | None = None
    beyond_checks: bool = False
    """The address may well answer a check while this failure goes on."""


class HealthRecord(BaseModel):
    """One for each upstream, to which every replica adds."""

    subject: str
    """A digest of what is called, and how. What was known of another address does not count."""
    latest: Observation | None = None
    last_failure: Observation | None = None
    failing_at: dict[str, float] = {}
    """The replicas whose own last attempt failed, each with its time."""

    def add(self, seen: Observation, replica: str) -> None:
        if seen.error and not (self.last_failure and self.last_failure.time > seen.time):
            self.last_failure = seen
        others = {name: at for name, at in self.failing().items() if name != replica}
        self.failing_at = others | ({replica: seen.time} if seen.state == "failed" else {})
        known = self.latest
        if known and known.time > seen.time:
            return
        if known and seen.basis == "check" and seen.state != "failed":
            if known.beyond_checks:
                if known.error and known.error.code == TimedOut.code:  # Stuck, or only slow?
                    self.latest = known.model_copy(update={"state": "unknown"})
                return
            if (known.state, seen.state) == ("ready", "unknown"):
                return
        self.latest = seen

    def failing(self) -> dict[str, float]:
        since = time.time() - FAILING_SECONDS
        return {name: at for name, at in self.failing_at.items() if at > since}


def replica_name() -> str:
    return f"{socket.gethostname()}/{secrets.token_hex(2)}"


def judged(basis: Basis, error: Exception, *, own_credentials: bool) -> Observation | None:
    """What the failure of one user's request says about the upstream, if anything."""
    if isinstance(error, MCPError | ExecutionFailed):
        return Observation(state="ready", basis=basis)
    if not isinstance(error, LabrackError):
        return None
    # Only the first sentence of these errors is sure to hold nothing of the user's.
    problem = problem_of(error, re.split(r"(?<=\.) ", error.message)[0])
    status = error.details.get("status")
    if status and status not in DOWN_STATUSES:
        return Observation(state="ready", basis=basis, error=problem if status >= 500 else None)
    is_refused = isinstance(error, CredentialsRefused) and not own_credentials
    if not (status or is_refused or isinstance(error, Outage | TimedOut)):
        return None
    beyond_checks = not isinstance(error, Unreachable)
    return Observation(state="failed", basis=basis, error=problem, beyond_checks=beyond_checks)


def problem_of(error: LabrackError, message: str | None = None) -> Problem:
    return Problem(code=error.code, message=message or error.message, next_step=error.next_step)
