"""Deleting for good, which only a person can do: no tool, code, worker token or link."""

from dataclasses import dataclass

from anyio import to_thread
from fastapi import APIRouter
from pydantic import BaseModel

from labrack_gateway.principal import Principal
from labrack_gateway.routes.dependencies import User
from labrack_portal.routes.files import InSession
from labrack_portal.services import Portal, PortalServices
from labrack_shared import Entry, Section, Session, normal_path
from labrack_shared.errors import InvalidInput, LabrackError, NotFound
from labrack_shared.files import require_in_session
from labrack_shared.identity import SESSION_META
from labrack_shared.workspace import deleting
from labrack_shared.workspace.deleted_sessions import DeletedSession
from labrack_shared.workspace.versions import Versions

router = APIRouter(prefix="/v1/purge", tags=["purge"])


# Both are bodies, since there a misspelt key is refused. In a query it would be ignored.
class FilesToPurge(Section):
    path: str
    """A file or a folder, whether it exists or is deleted. With `versions_only`, "" is all."""
    versions_only: bool = False
    """Leave the files that exist."""


class SessionToPurge(Section):
    session_id: str
    deleted: bool = False
    """Purge the deleted sessions of that name, and not the one that exists."""


class PurgedFiles(BaseModel):
    path: str
    deleted: bool
    """Whether a file or a folder was there, and is gone now."""
    versions: int
    """How many earlier versions are gone, those of deleted files included."""


class PurgedSessions(BaseModel):
    session_id: str
    sessions: int
    cancelled_jobs: int = 0
    deleted_sessions_left: int = 0
    """Those of the same name, which `deleted` purges."""


@dataclass(frozen=True)
class Holdings:
    """What is stored under a path."""

    entry: Entry | None
    version_sizes: list[int]


@router.post("/files")
def purge_files(wanted: FilesToPurge, user: InSession, portal: Portal) -> PurgedFiles:
    """Delete a file or a folder for good, with its earlier versions; or only those."""
    with portal.audited(user, "purge files", "files/purge"):
        path = normal_path(wanted.path)
        if not path and not wanted.versions_only:
            raise InvalidInput("Name a file or a folder.", "Or purge the session, or its versions.")
        held = holdings(portal.workspaces.open(user.caller, "read").viewed, path)
        delete = held.entry is not None and not wanted.versions_only
        deleting.purge_path(portal.workspaces, user.caller, path, delete=delete)
    return PurgedFiles(path=path, deleted=delete, versions=len(held.version_sizes))


@router.post("/session")
async def purge_session(wanted: SessionToPurge, user: User, portal: Portal) -> PurgedSessions:
    """Delete a session for good, with its files, versions, history and jobs."""
    if not wanted.session_id.strip():  # Elsewhere that means `default`.
        raise InvalidInput("Name the session.")
    user = user.in_session(meta={SESSION_META: wanted.session_id})
    if wanted.deleted:
        return await to_thread.run_sync(purge_deleted_sessions, portal, user)
    with portal.audited(user, "purge sessions", "sessions/purge") as user:
        session = existing_session(portal, user)
        jobs = await portal.workspaces.stop_work([session])
        await to_thread.run_sync(deleting.purge_session, portal.workspaces, session)
    name, left = user.caller.session_id, len(_deleted_of_that_name(portal, user))
    return PurgedSessions(
        session_id=name, sessions=1, cancelled_jobs=jobs, deleted_sessions_left=left
    )


def purge_deleted_sessions(
    portal: PortalServices, user: Principal, only: str | None = None
) -> PurgedSessions:
    with portal.audited(user, "purge sessions", "sessions/purge_deleted") as user:
        found = deleted_sessions(portal, user, only)
        for deleted in found:
            deleting.purge_session(portal.workspaces, deleted)
    return PurgedSessions(session_id=user.caller.session_id, sessions=len(found))


def holdings(session: Session, path: str) -> Holdings:
    """Refuses a path under which nothing is stored, so that a mistyped one does not seem purged."""
    require_in_session(path)
    if not path and not session.files.root.exists():
        raise NotFound("There is no such session.")
    sizes = [content.size for content in Versions(session).earlier(path)]
    try:
        return Holdings(session.files.stat(path), sizes)
    except LabrackError as error:
        if sizes:
            return Holdings(None, sizes)
        if isinstance(error, NotFound):
            raise NotFound(f"There is no {path or '.'!r}, and no version of it.") from None
        raise


def existing_session(portal: PortalServices, user: Principal) -> Session:
    session = portal.workspaces.open(user.caller, "read").viewed
    if not session.exists and session.is_empty:
        advice = "Check the name, and whether it is among the deleted sessions."
        raise NotFound(f"You have no session {user.caller.session_id!r}.", advice)
    return session


def deleted_sessions(
    portal: PortalServices, user: Principal, only: str | None = None
) -> list[DeletedSession]:
    """Those with the name of the user's session. `only` is the id of one of them."""
    if found := [each for each in _deleted_of_that_name(portal, user) if only in (None, each.id)]:
        return found
    advice = "It may have been restored or purged already."
    raise NotFound(f"There is no such deleted session {user.caller.session_id!r}.", advice)


def _deleted_of_that_name(portal: PortalServices, user: Principal) -> list[DeletedSession]:
    own = portal.workspaces.deleted_sessions_of(user.caller.user_id)
    return [each for each in own if each.session.id == user.caller.mcp_session_id]
