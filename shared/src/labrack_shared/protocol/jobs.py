"""Following a reply that is a job to its end, for clients inside labrack."""

from collections.abc import Awaitable, Callable
from typing import Any

from labrack_shared.errors import Cancelled
from labrack_shared.identity import SESSION_ARGUMENT
from labrack_shared.workspace.jobs import JOB_ID

WAIT_SECONDS = 5


def is_job_reference(reply: Any) -> bool:
    """Whether a tool answered with a job in place of its result. A job's status names its tool."""
    return (
        isinstance(reply, dict)
        and JOB_ID.fullmatch(str(reply.get("job_id"))) is not None
        and "state" in reply
        and "tool" not in reply
    )


async def outcome_of(
    arguments: dict[str, Any],
    reply: Any,
    call_tool: Callable[[str, dict[str, Any]], Awaitable[Any]],
    on_status: Callable[[dict[str, Any]], object] = lambda status: None,
) -> tuple[bool, Any]:
    """Whether the call with these arguments failed in the end, and its result or its error."""
    session = {key: value for key, value in arguments.items() if key == SESSION_ARGUMENT}
    if not is_job_reference(reply):
        return False, reply
    status, told = reply, None
    while status.get("state") in ("queued", "running") or status is reply:
        if told != (told := (status["state"], status.get("progress"))):
            on_status(status)
        asked = {"job_id": reply["job_id"], "wait_seconds": WAIT_SECONDS, **session}
        status = await call_tool("job_status", asked)
    if status.get("state") != "succeeded":
        return True, Cancelled("The job was cancelled.").as_json() | status
    cut = {"truncated": status["truncated"]} if "truncated" in status else {}
    return False, status["result"] | cut
