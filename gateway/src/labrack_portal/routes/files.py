"""A session's files as raw bytes: with a login, or by a signed link."""

import os
import posixpath
from typing import Annotated, BinaryIO

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Request
from pydantic import BaseModel
from starlette.responses import FileResponse, Response
from starlette.types import Receive, Scope, Send

from labrack_gateway.principal import Principal
from labrack_gateway.routes.dependencies import User
from labrack_portal import access
from labrack_portal.plain_pages import drop_box
from labrack_portal.services import Portal, PortalServices
from labrack_shared.errors import Forbidden, InvalidInput, LimitExceeded, Unauthenticated
from labrack_shared.files import CHUNK_BYTES
from labrack_shared.formatting import format_bytes
from labrack_shared.identity import Caller
from labrack_shared.paths import normal_path, split_path
from labrack_shared.workspace import links
from labrack_shared.workspace.recorder import Recorder
from labrack_shared.workspace.steps import UPLOAD

router = APIRouter(tags=["files"])

BYTES = {
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
}
# Users' HTML and SVG must never run as the gateway's own pages.
INERT = {
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox; default-src 'none'",
    "cache-control": "private, no-cache",
}


class Stored(BaseModel):
    path: str
    size: int


class Deleted(BaseModel):
    deleted: str


async def _in_session(
    request: Request,
    user: User,
    portal: Portal,
    x_session_id: Annotated[str | None, Header(description="By default, `default`.")] = None,
) -> Caller:
    action = {"PUT": "upload files", "DELETE": "delete files"}.get(request.method, "download files")
    access.require(portal.gateway, user, action)
    return user.in_session(headers=request.headers).caller


InSession = Annotated[Caller, Depends(_in_session)]


@router.put("/v1/files/{path:path}", openapi_extra={"requestBody": BYTES})
async def put_file(path: str, request: Request, caller: InSession, portal: Portal) -> Stored:
    """Store a file. It appears whole, or not at all."""
    with portal.gateway.audit.recording(caller, "files/put"):
        return await _receive(portal, caller, path, request)


@router.head("/v1/files/{path:path}", include_in_schema=False)
@router.get("/v1/files/{path:path}", response_class=Response, responses={200: BYTES})
async def get_file(path: str, caller: InSession, portal: Portal) -> Response:
    """Download a file, or a range of it."""
    with portal.gateway.audit.recording(caller, "files/get"):
        return Download(portal.sessions.get(caller).files.open(path), path)


@router.delete("/v1/files/{path:path}")
async def delete_file(path: str, caller: InSession, portal: Portal) -> Deleted:
    """Delete a file, or a folder with all that it holds."""
    with portal.gateway.audit.recording(caller, "files/delete"):
        session = portal.sessions.get(caller)
        step = Recorder(session, caller, "file_delete", {"path": path})
        await to_thread.run_sync(session.files.delete, path)
        await to_thread.run_sync(step.finish)
    return Deleted(deleted=normal_path(path))


@router.put(f"{links.ROUTE}/{{token}}", openapi_extra={"requestBody": BYTES, "security": []})
async def put_by_link(token: str, request: Request, portal: Portal) -> Stored:
    """Store the file that an upload link names."""
    link = _verified(portal, token, "upload")
    with portal.gateway.audit.recording(link.caller, "links/put"):
        return await _receive(portal, link.caller, link.path, request)


@router.head(f"{links.ROUTE}/{{token}}", include_in_schema=False)
@router.get(
    f"{links.ROUTE}/{{token}}",
    response_class=Response,
    responses={200: BYTES},
    openapi_extra={"security": []},
)
async def get_by_link(token: str, request: Request, portal: Portal) -> Response:
    """Download the file that a download link names. In a browser, an upload link is a drop box."""
    is_browser = "text/html" in request.headers.get("accept", "")
    if is_browser and links.verify_link(portal.gateway.settings.data_dir, token).action == "upload":
        return drop_box(
            _verified(portal, token, "upload"), portal.gateway.settings.files.max_upload
        )
    link = _verified(portal, token, "download")
    with portal.gateway.audit.recording(link.caller, "links/get"):
        return Download(portal.sessions.get(link.caller).files.open(link.path), link.path)


class Download(FileResponse):
    """Sends an open file. Opened again by its path, it could have become a symbolic link."""

    chunk_size = CHUNK_BYTES

    def __init__(self, file: BinaryIO, path: str) -> None:
        self._file = file
        super().__init__(
            f"/dev/fd/{file.fileno()}",
            headers=INERT,
            media_type="application/octet-stream",
            filename=posixpath.basename(normal_path(path)),
            stat_result=_with_plausible_time(os.fstat(file.fileno())),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)


def _with_plausible_time(status: os.stat_result) -> os.stat_result:
    """Sandboxed code can set any time at all, and `Last-Modified` cannot say every one."""
    return status if 0 <= status.st_mtime < 2**35 else os.stat_result((*status[:8], 0, 0))


def _verified(portal: PortalServices, token: str, action: str) -> links.Link:
    link = links.verify_link(portal.gateway.settings.data_dir, token)
    if link.action != action:
        how = "curl -T FILE URL" if link.action == "upload" else "curl -OJ URL"
        raise Forbidden(f"This link is only for one {link.action}.", f"Use it with `{how}`.")
    try:
        portal.gateway.authenticator.refuse_if_revoked(Principal(link.caller, issued=link.issued))
    except Unauthenticated:
        raise Forbidden("This link's user has been revoked.") from None
    return link


async def _receive(portal: PortalServices, caller: Caller, path: str, request: Request) -> Stored:
    limit, headers = portal.gateway.settings.files.max_upload, request.headers
    too_large = LimitExceeded(f"An upload is at most {format_bytes(limit)}.")
    declared = int(headers.get("content-length", 0))
    if declared > limit:
        raise too_large
    if not split_path(path) or path.endswith("/"):
        raise InvalidInput(f"The path {path!r} names a folder.", "Give the file's name too.")
    is_form = headers.get("content-type", "").lower().startswith("multipart/form-data")
    if is_form or "content-encoding" in headers or "content-range" in headers:
        raise InvalidInput(
            "The body must be the whole file itself: not a form, a range or an encoding of it.",
            "Send it as `curl -T FILE URL` does.",
        )
    await to_thread.run_sync(portal.sessions.quota(caller.user_id).require, declared)
    session = await to_thread.run_sync(portal.sessions.open, caller)
    step = Recorder(session, caller, UPLOAD, {"path": path})
    with session.files.draft(path) as draft:
        pending = bytearray()
        async for chunk in request.stream():
            pending += chunk
            if draft.size + len(pending) > limit:
                raise too_large
            if len(pending) >= CHUNK_BYTES:
                await to_thread.run_sync(draft.write, pending)
                pending = bytearray()

        def commit() -> Stored:
            draft.write(pending)
            stored = Stored(path=draft.commit(), size=draft.size)
            step.finish()
            return stored

        return await to_thread.run_sync(commit)
