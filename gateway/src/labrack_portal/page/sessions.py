"""A user's sessions, and their deleted ones."""

from anyio import to_thread
from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page.visitor import LoggedIn, Offset, Visitor, go_to
from labrack_portal.routes import purge as purge_routes
from labrack_shared.errors import LabrackError, QuotaExceeded
from labrack_shared.formatting import first_few, timestamp
from labrack_shared.storage.sizes import disk_usage
from labrack_shared.workspace import deleting
from labrack_shared.workspace.lab_folders import LabFolders

router = APIRouter(prefix="/sessions")

OWN_SHOWN = DELETED_SHOWN = 50
DROPPED_SHOWN = 20


@router.get("")
def sessions(visitor: LoggedIn, offset: Offset = 0, start: Offset = 0) -> Response:
    """The user's own sessions are shown from `start` on, and deleted ones from `offset`."""
    visible = sorted(visitor.sessions("list sessions"), key=lambda each: -each.session.last_used)
    workspaces, user_id = visitor.portal.workspaces, visitor.user.caller.user_id
    use = {"quota": workspaces.quota(user_id), "store": workspaces.versions_of(user_id)}
    deleted = {"deleted": workspaces.deleted_sessions_of(user_id), "shown": DELETED_SHOWN}
    return visitor.show(
        "sessions.html",
        own=[each for each in visible if each.role == "owner"],
        shared=[each for each in visible if each.role != "owner"],
        label=workspaces.sharing.label,
        name_of=workspaces.people.name_of,
        lab_folders=LabFolders(visitor.portal.settings, visitor.user.caller.groups).paths,
        offset=offset,
        start=start,
        own_shown=OWN_SHOWN,
        **use,
        **deleted,
    )


@router.post("/export")
async def export(visitor: LoggedIn) -> Response:
    # Named by its time, so that a click replaces nothing.
    path = f"export-{timestamp().replace(':', '')}.zip"
    result = await visitor.call("export sessions", path=path)
    if job_id := result.get("job_id"):
        return go_to(visitor.here("/jobs/job", job=job_id))
    return go_to(visitor.here("/files", path=result["path"]))


@router.post("/close")
async def close(visitor: LoggedIn, delete_files: bool = False) -> Response:
    action = "delete sessions" if delete_files else "close sessions"
    try:
        reply = await visitor.call(action, delete_files=delete_files)
    except QuotaExceeded as refusal:
        return await to_thread.run_sync(_purge_page, visitor, None, refusal)
    return visitor.go_on(visitor.url("/sessions"), reply)


@router.post("/restore")
def restore(visitor: LoggedIn, deleted: str) -> Response:
    """Not by `session_restore`, which knows only the latest of the deleted sessions of a name."""
    portal = visitor.portal
    with visitor.audited("restore sessions", "sessions/restore") as user:
        (found,) = purge_routes.deleted_sessions(portal, user, deleted)
        dropped = found.dropped
        name = deleting.restore_session(portal.workspaces, user.caller, found)
    notes = []
    if name != user.caller.session_id:
        notes.append(f"Its name is in use again, so the session came back as “{name}”.")
    if dropped:
        notes.append(f"There was no room to keep {first_few(dropped, DROPPED_SHOWN)}.")
    return visitor.go_on(visitor.url("/files", session=name), {}, *notes)


@router.get("/purge")
def confirm_purge(visitor: LoggedIn, deleted: str | None = None) -> Response:
    return _purge_page(visitor, deleted)


@router.post("/purge")
async def purge(visitor: LoggedIn, deleted: str | None = None) -> Response:
    portal, user = visitor.portal, visitor.user
    if deleted is None:
        wanted = purge_routes.SessionToPurge(session_id=user.caller.session_id)
        await purge_routes.purge_session(wanted, user, portal)
    else:
        await to_thread.run_sync(purge_routes.purge_deleted_sessions, portal, user, deleted)
    return go_to(visitor.url("/sessions"))


def _purge_page(visitor: Visitor, id_: str | None, refusal: LabrackError | None = None) -> Response:
    """It asks first. `id_` is a deleted session's, and `refusal` is why a deletion has failed."""
    portal = visitor.portal
    user = portal.entitled(visitor.user, "purge sessions")
    deleted = None if id_ is None else purge_routes.deleted_sessions(portal, user, id_)[0]
    session = deleted.session if deleted else purge_routes.existing_session(portal, user)
    values = {"deleted": deleted, "size": disk_usage(session.stored_in), "refusal": refusal}
    return visitor.show("purge_session.html", refusal.status if refusal else 200, **values)
