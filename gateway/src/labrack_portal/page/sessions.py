"""A user's sessions."""

from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page.visitor import LoggedIn, go_to
from labrack_shared.formatting import timestamp

router = APIRouter(prefix="/sessions")


@router.get("")
def sessions(visitor: LoggedIn) -> Response:
    own = sorted(visitor.sessions("list sessions"), key=lambda session: -session.last_used)
    quota = visitor.portal.workspaces.quota(visitor.user.caller.user_id)
    return visitor.show("sessions.html", sessions=own, quota=quota)


@router.post("/export")
async def export(visitor: LoggedIn) -> Response:
    # Named by its time, so that a click replaces nothing.
    path = f"export-{timestamp().replace(':', '')}.zip"
    result = await visitor.call("export sessions", path=path)
    if job_id := result.get("job_id"):
        return go_to(visitor.here("/jobs/job", job=job_id))
    return go_to(visitor.here("/files", path=path))


@router.post("/close")
async def close(visitor: LoggedIn, delete_files: bool = False) -> Response:
    await visitor.call("close sessions", delete_files=delete_files)
    return go_to(visitor.url("/sessions"))
