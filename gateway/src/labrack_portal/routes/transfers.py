"""Moving one file's bytes in or out of a session, once access has been decided."""

import asyncio
import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Annotated, BinaryIO, Self

from anyio import move_on_after, to_thread
from fastapi import Request
from pydantic import BaseModel, Field
from starlette.responses import FileResponse
from starlette.types import Message, Receive, Scope, Send

from labrack_portal.services import PortalServices
from labrack_shared import Caller, format_bytes, normal_path
from labrack_shared.errors import Conflict, Forbidden, InvalidInput, LimitExceeded
from labrack_shared.files import CHUNK_BYTES, require_in_session
from labrack_shared.workspace.steps import UPLOAD
from labrack_shared.workspace.workspace import Workspace

CHECK_SECONDS = 0.25
BINARY = "application/octet-stream"
BYTES = {"content": {BINARY: {"schema": {"type": "string", "format": "binary"}}}}
# Users' HTML and SVG must never run as the gateway's own pages.
INERT = {
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox; default-src 'none'",
    "cache-control": "private, no-cache",
}


UndoNote = Annotated[
    str | None,
    Field(description="What is gone, and how to get it back.", exclude_if=lambda note: not note),
]


class Stored(BaseModel):
    path: str
    size: int
    undo: UndoNote = None


class AccessEnded(Exception):
    pass


class Download(FileResponse):
    """Sends an open file. Opened again by its path, it could have become a symbolic link."""

    chunk_size = CHUNK_BYTES

    def __init__(self, file: BinaryIO, name: str, is_allowed: Callable[[], bool]) -> None:
        self._file, self._is_allowed = file, is_allowed
        status = os.fstat(file.fileno())
        # Sandboxed code can set any time at all, and `Last-Modified` cannot say every one.
        if not 0 <= status.st_mtime < 2**35:
            status = os.stat_result((*status[:8], 0, 0))
        super().__init__(
            f"/dev/fd/{file.fileno()}",
            headers=INERT,
            media_type=BINARY,
            filename=name,
            stat_result=status,
        )

    @classmethod
    async def of(cls, portal: PortalServices, caller: Caller, path: str) -> Self:
        workspace = portal.workspaces.open(caller, "read")
        name, is_allowed = posixpath.basename(normal_path(path)), access_test(workspace)
        # In a thread, as its closing is: a lab folder's disk may hang.
        return await to_thread.run_sync(lambda: cls(workspace.files.open(path), name, is_allowed))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_if_allowed(message: Message) -> None:
            if message.get("body") and not self._is_allowed():
                raise AccessEnded
            await send(message)

        try:
            with suppress(AccessEnded):  # The server then breaks the connection off.
                await super().__call__(scope, receive, send_if_allowed)
        finally:
            await asyncio.shield(asyncio.to_thread(self._file.close))


async def receive_upload(
    portal: PortalServices,
    caller: Caller,
    path: str,
    request: Request,
    *,
    create: bool = True,
    replace: bool = True,
) -> Stored:
    """Without `create`, the session must exist."""
    limit, headers = portal.settings.files.max_upload, request.headers
    too_large = LimitExceeded(f"An upload is at most {format_bytes(limit)}.")
    declared = int(headers.get("content-length", 0))
    if declared > limit:
        raise too_large
    if not normal_path(path) or path.endswith("/"):
        raise InvalidInput(f"The path {path!r} names a folder.", "Give the file's name too.")
    require_in_session(path)
    is_form = headers.get("content-type", "").lower().startswith("multipart/form-data")
    if is_form or "content-encoding" in headers or "content-range" in headers:
        raise InvalidInput(
            "The body must be the whole file itself: not a form, a range or an encoding of it.",
            "Send it as `curl -T FILE URL` does.",
        )
    looking = await to_thread.run_sync(portal.workspaces.open, caller, "read")
    await to_thread.run_sync(looking.files.quota.require, declared)
    opening = partial(portal.workspaces.open, tool=UPLOAD, arguments={"path": path}, create=create)
    async with await to_thread.run_sync(opening, caller, "write") as workspace:
        if not workspace.session.exists:
            raise Conflict("The session has been deleted.")
        workspace.session.marker.touch()
        with _while_allowed(workspace, request) as request, workspace.files.draft(path) as draft:
            pending = bytearray()
            async for chunk in request.stream():
                pending += chunk
                if draft.size + len(pending) > limit:
                    raise too_large
                if len(pending) >= CHUNK_BYTES:
                    await to_thread.run_sync(draft.write, pending)
                    pending = bytearray()
            await to_thread.run_sync(draft.write, pending)
            path = await to_thread.run_sync(partial(draft.commit, replace=replace))
        return Stored(path=path, size=draft.size, **workspace.step.undo_note())


@contextmanager
def _while_allowed(workspace: Workspace, request: Request) -> Iterator[Request]:
    """The request, whose body stops coming when its user's access ends, even if it has stalled."""
    is_allowed, membership = access_test(workspace), workspace.caller.membership

    async def receive() -> Message:
        message = None
        while is_allowed():
            if message:
                return message
            with move_on_after(CHECK_SECONDS):
                message = await request.receive()
        refusal = f"You are no longer a writer of {workspace.caller.session_id!r}."
        raise Forbidden(f"{refusal} Nothing was stored.", "Ask its owner or the administrator.")

    # So that `session_share` waits for its end.
    with workspace.viewed.members.work_of(membership).joined() if membership else nullcontext():
        yield Request(request.scope, receive)


def access_test(workspace: Workspace) -> Callable[[], bool]:
    """Tells whether the caller still has their share, and has not been revoked."""
    held, people, user_id = workspace.caller.membership, workspace.people, workspace.caller.user_id
    permit, members = people.permit(user_id), workspace.viewed.members
    return lambda: people.permit(user_id) == permit and (held is None or members.holds(held))
