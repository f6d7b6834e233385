"""A session's files as raw bytes, with a login."""

from contextlib import suppress
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Query, Request
from pydantic import BaseModel
from starlette.responses import Response

from labrack_gateway.principal import Principal
from labrack_gateway.routes.dependencies import User
from labrack_portal.routes.transfers import BYTES, Download, Stored, UndoNote, receive_upload
from labrack_portal.services import Portal, PortalServices
from labrack_shared import Caller, LabrackError
from labrack_shared.paths import LAB, OWN, normal_path

router = APIRouter(tags=["files"])


class Deleted(BaseModel):
    deleted: str
    undo: UndoNote = None


async def _in_session(
    request: Request,
    user: User,
    x_session_id: Annotated[str | None, Header(description="By default, `default`.")] = None,
) -> Principal:
    return user.in_session(headers=request.headers)


InSession = Annotated[Principal, Depends(_in_session)]
Replace = Annotated[bool, Query(include_in_schema=False)]
"""False from the page, unless its user has agreed: the name may be taken while a file waits."""


@router.put("/v1/files/{path:path}", openapi_extra={"requestBody": BYTES})
async def put_file(
    path: str, request: Request, user: InSession, portal: Portal, replace: Replace = True
) -> Stored:
    """Store a file. It appears whole, or not at all."""
    with portal.audited(user, "upload files", "files/put"):
        return await receive_upload(portal, user.caller, path, request, replace=replace)


@router.head("/v1/files/{path:path}", include_in_schema=False)
@router.get("/v1/files/{path:path}", response_class=Response, responses={200: BYTES})
async def get_file(path: str, user: InSession, portal: Portal) -> Response:
    """Download a file, or a range of it."""
    with portal.audited(user, "download files", "files/get"):
        if f"/{path}".startswith((f"{LAB}/", f"{OWN}/")):
            path = await to_thread.run_sync(_with_lost_slash, portal, user.caller, path)
        return await Download.of(portal, user.caller, path)


@router.delete("/v1/files/{path:path}")
async def delete_file(path: str, user: InSession, portal: Portal) -> Deleted:
    """Delete a file, or a folder with all that it holds."""
    with portal.audited(user, "delete files", "files/delete"):
        async with portal.workspaces.open(
            user.caller, "write", tool="file_delete", arguments={"path": path}, create=False
        ) as workspace:
            await to_thread.run_sync(workspace.files.delete, path)
            note = await to_thread.run_sync(workspace.step.undo_note)
    return Deleted(deleted=normal_path(path), **note)


def _with_lost_slash(portal: PortalServices, caller: Caller, path: str) -> str:
    """A proxy may merge the slashes of `/v1/files//lab/...`. A folder in the session wins."""
    workspace = portal.workspaces.open(caller, "read")
    for place in (*workspace.lab.paths, *([OWN] if workspace.role == "reader" else [])):
        with suppress(LabrackError):
            if f"/{path}".startswith(f"{place}/") and not workspace.files.exists(place[1:]):
                return f"/{path}"
    return path
