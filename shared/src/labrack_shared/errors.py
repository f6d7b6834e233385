"""The error tree. Domain code raises these; the MCP, HTTP and command-line edges translate them."""

import errno
import logging
import threading
from typing import Any, ClassVar

log = logging.getLogger(__name__)

CALL_CANCELLED = "The call was cancelled."
SESSION_STOPPED = "The session was deleted, or the user's access was revoked."


class LabrackError(Exception):
    """A failure that the user is told about: a stable code, the cause and a next step.

    `details` are further result keys that stand beside the error, such as the output of code that
    raised.
    """

    code: ClassVar[str] = "internal_error"
    status: ClassVar[int] = 500
    default_next_step: ClassVar[str] = "Tell the administrator; the server's log has the details."

    def __init__(
        self, message: str, next_step: str | None = None, *, details: dict[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.next_step = next_step or self.default_next_step
        self.details = details or {}

    def __str__(self) -> str:
        return f"{self.message} {self.next_step}"

    def as_json(self) -> dict[str, Any]:
        error = {"code": self.code, "message": self.message, "next_step": self.next_step}
        return {"error": error, **self.details}

    @staticmethod
    def from_json(body: dict[str, Any]) -> "LabrackError":
        """Rebuild an error that crossed a process boundary as `as_json`."""
        error = body["error"]
        kinds = {kind.code: kind for kind in LabrackError.__subclasses__()}
        details = {key: value for key, value in body.items() if key != "error"}
        kind = kinds.get(error["code"], LabrackError)
        return kind(error["message"], error["next_step"], details=details)


class InvalidInput(LabrackError):
    """An argument or a file is wrong, and the user can correct it."""

    code, status = "invalid_input", 400
    default_next_step = "Correct it and try again."


class OutsideSession(LabrackError):
    """A path or a link leads out of the session."""

    code, status = "outside_session", 400
    default_next_step = "Use a relative path inside the session, such as data/reads.fasta."


class Unauthenticated(LabrackError):
    """The request has no valid token."""

    code, status = "unauthenticated", 401
    default_next_step = "Log in again, or ask the administrator for a new token."


class Forbidden(LabrackError):
    """The user may not do this."""

    code, status = "forbidden", 403
    default_next_step = "Ask the administrator for access."


class NotFound(LabrackError):
    """A thing asked for by name does not exist. A search without hits is not an error."""

    code, status = "not_found", 404
    default_next_step = "Check the name."


class Conflict(LabrackError):
    """The request is right, but clashes with how things are just now."""

    code, status = "conflict", 409
    default_next_step = "Try again in a moment."


class LimitExceeded(LabrackError):
    """The request or its result is past a stated limit."""

    code, status = "limit_exceeded", 413
    default_next_step = "Send less at a time, or ask the administrator to raise the limit."


class ExecutionFailed(LabrackError):
    """The user's own code, query or pipeline ran and failed."""

    code, status = "execution_failed", 422
    default_next_step = "Correct it and run it again."


class RateLimited(LabrackError):
    """Too many requests, to labrack or to a service behind it."""

    code, status = "rate_limited", 429
    default_next_step = "Wait a moment and try again."


class Cancelled(LabrackError):
    """The client or `job_cancel` stopped the work."""

    code, status = "cancelled", 499
    default_next_step = "Call the tool again to start over."


class Unavailable(LabrackError):
    """A service, server or program that the call needs is down or missing."""

    code, status = "unavailable", 503
    default_next_step = "Try again later; if it persists, tell the administrator."


class TimedOut(LabrackError):
    """The work took longer than its limit."""

    code, status = "timed_out", 504
    default_next_step = "Try again with less work."


class QuotaExceeded(LabrackError):
    """The user's files would take more than their quota."""

    code, status = "quota_exceeded", 507
    default_next_step = "Free some room with file_delete or session_close."


class ConfigError(LabrackError):
    """A setting is wrong, which the administrator must mend."""

    code, status = "bad_configuration", 500
    default_next_step = "docs/reference/settings.md lists every setting."


def raise_if_cancelled(cancelled: threading.Event) -> None:
    if cancelled.is_set():
        raise Cancelled(CALL_CANCELLED)


def disk_is_full(details: dict[str, Any] | None = None) -> Unavailable:
    next_step = "Delete results that can be made again, or tell the administrator."
    return Unavailable("labrack's data disk is full.", next_step, details=details)


def explain(error: Exception) -> LabrackError:
    """What an edge tells the user. The text of an unforeseen error goes to the log alone."""
    if isinstance(error, LabrackError):
        return error
    log.error("Unexpected failure", exc_info=error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return disk_is_full()
    return LabrackError(f"labrack failed unexpectedly ({type(error).__name__}).")
