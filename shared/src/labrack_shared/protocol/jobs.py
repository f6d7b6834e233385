"""Following a job to its end. Every client inside labrack does it with `follow`."""

from collections.abc import Awaitable, Callable
from typing import Any

from labrack_shared.errors import Cancelled, LabrackError
from labrack_shared.identity import JOB_ID, SESSION_ARGUMENT

Json = dict[str, Any]
StatusOf = Callable[[str], Awaitable[Json]]
"""A job's status by its id, after waiting a little for it to end."""

WAIT_SECONDS = 5


def is_job_reference(reply: Any) -> bool:
    """Whether a tool answered with a job in place of its result. A job's status names its tool."""
    is_short = isinstance(reply, dict) and "state" in reply and "tool" not in reply
    return is_short and JOB_ID.fullmatch(str(reply.get("job_id"))) is not None


async def follow(
    reference: Json, status_of: StatusOf, on_change: Callable[[Json], object] = lambda _: None
) -> Json:
    """A job's last status. `on_change` gets each new state or progress until then."""
    status, told = reference, None
    while status is reference or status.get("state") in ("queued", "running"):
        if told != (told := (status["state"], status.get("progress"))):
            on_change(status)
        status = await status_of(reference["job_id"])
    return status


def result_of(status: Json) -> Json:
    """What the call would have answered, had it not become a job. Its error is raised."""
    if status.get("state") != "succeeded":
        raise LabrackError.from_json(Cancelled("The job was cancelled.").as_json() | status)
    cut = {"truncated": status["truncated"]} if "truncated" in status else {}
    return {**status["result"], **cut}


def status_by_tool(call_tool: Callable[[str, Json], Awaitable[Json]], arguments: Json) -> StatusOf:
    """For an MCP client: ask `job_status`, in the session that the call's `arguments` name."""
    session = {key: value for key, value in arguments.items() if key == SESSION_ARGUMENT}
    waiting = {"wait_seconds": WAIT_SECONDS, **session}
    return lambda job_id: call_tool("job_status", {"job_id": job_id, **waiting})
