"""Moving one file's bytes in or out of a session, once access has been decided."""

import asyncio
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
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


class Download(FileResponse):
    """Sends an open file. Opened again by its path, it could have become a symbolic link."""

    chunk_size = CHUNK_BYTES

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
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
        files = portal.workspaces.open(caller, "read").files
        name = posixpath.basename(normal_path(path))
        # In a thread, as its closing is: a lab folder's disk may hang.
        return await to_thread.run_sync(lambda: cls(files.open(path), name))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            await asyncio.shield(asyncio.to_thread(self._file.close))


async def receive_upload(
    portal: PortalServices, caller: Caller, path: str, request: Request, *, create: bool = True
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
        with _while_shared(workspace, request) as request, workspace.files.draft(path) as draft:
            pending = bytearray()
            async for chunk in request.stream():
                pending += chunk
                if draft.size + len(pending) > limit:
                    raise too_large
                if len(pending) >= CHUNK_BYTES:
                    await to_thread.run_sync(draft.write, pending)
                    pending = bytearray()
            await to_thread.run_sync(draft.write, pending)
            path = await to_thread.run_sync(draft.commit)
        return Stored(path=path, size=draft.size, **workspace.step.undo_note())


@contextmanager
def _while_shared(workspace: Workspace, request: Request) -> Iterator[Request]:
    """A member's request, whose body stops coming when their share ends, even if it has stalled."""
    if (membership := workspace.caller.membership) is None:
        yield request
        return
    members = workspace.viewed.members

    async def receive() -> Message:
        while members.holds(membership):
            with move_on_after(CHECK_SECONDS):
                return await request.receive()
        message = f"You are no longer a writer of {workspace.caller.session_id!r}."
        raise Forbidden(f"{message} Nothing was stored.", "Ask its owner.")

    with members.work_of(membership).joined():  # So that `session_share` waits for its end.
        yield Request(request.scope, receive)
