"""A user's sessions, and their deleted ones."""

from anyio import to_thread
from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page import forms
from labrack_portal.page.visitor import LoggedIn, Offset
from labrack_portal.routes import purge as purge_routes
from labrack_shared.errors import QuotaExceeded
from labrack_shared.formatting import first_few, timestamp
from labrack_shared.identity import ADDRESS, SESSION_META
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


@router.post("/new")
def new(visitor: LoggedIn, name: forms.Text = "") -> Response:
    """Not by `session_describe`, which would empty the description of one that exists."""
    workspaces, name = visitor.portal.workspaces, name.strip()
    if not name:
        raise forms.Mistake("name", "Give the session a name.")
    if ADDRESS.fullmatch(name):
        raise forms.Mistake("name", "A name like @user/name is the address of a shared session.")
    with forms.field("name"):
        named = visitor.user.in_session(meta={SESSION_META: name})
    with visitor.portal.audited(named, "describe sessions", "sessions/new") as user:
        if workspaces.by_id(user.caller.mcp_session_id):
            raise forms.Mistake("name", "You have a session of that name already.")
        workspaces.open(user.caller, "write")
    said = f"“{name}” is ready. Tell your client its name to work in it."
    return forms.done(visitor.url("/files", session=name), said)


@router.post("/export")
async def export(visitor: LoggedIn) -> Response:
    # Named by its time, so that a click replaces nothing.
    path = f"export-{timestamp().replace(':', '')}.zip"
    result = await visitor.call("export sessions", path=path)
    if job_id := result.get("job_id"):
        return forms.done(visitor.here("/jobs/job", job=job_id), "The export goes on as this job.")
    return forms.done(visitor.here("/files", path=result["path"]), "The session is exported.")


@router.post("/close")
async def close(visitor: LoggedIn, delete_files: bool = False) -> Response:
    action = "delete sessions" if delete_files else "close sessions"
    try:
        reply = await visitor.call(action, delete_files=delete_files)
    except QuotaExceeded as refusal:
        return forms.refused(visitor.here("/sessions/purge"), refusal)
    said = f"“{visitor.user.caller.session_id}” is {'deleted' if delete_files else 'closed'}."
    return visitor.go_on(visitor.url("/sessions"), reply, said=said)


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
    return forms.done(visitor.url("/files", session=name), "The session is restored.", *notes)


@router.get("/purge")
def confirm_purge(visitor: LoggedIn, deleted: str | None = None) -> Response:
    """`deleted` is the id of a deleted session."""
    portal = visitor.portal
    user = portal.entitled(visitor.user, "purge sessions")
    found = None if deleted is None else purge_routes.deleted_sessions(portal, user, deleted)[0]
    session = found.session if found else purge_routes.existing_session(portal, user)
    return visitor.show("purge_session.html", deleted=found, size=disk_usage(session.stored_in))


@router.post("/purge")
async def purge(visitor: LoggedIn, deleted: str | None = None) -> Response:
    portal, user = visitor.portal, visitor.user
    if deleted is None:
        wanted = purge_routes.SessionToPurge(session_id=user.caller.session_id)
        await purge_routes.purge_session(wanted, user, portal)
    else:
        await to_thread.run_sync(purge_routes.purge_deleted_sessions, portal, user, deleted)
    return forms.done(visitor.url("/sessions"), "The session is deleted for good.")
