"""A session's folders, and each file with its preview and history."""

import itertools
import posixpath
from typing import Any

from anyio import to_thread
from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page import forms
from labrack_portal.page.history_links import HistoryLinks
from labrack_portal.page.previews import Chosen, preview_of
from labrack_portal.page.versions import page_of_deleted
from labrack_portal.page.visitor import LoggedIn, Offset, Visitor, go_to
from labrack_portal.rendering import is_update
from labrack_portal.routes import files as file_routes
from labrack_portal.routes.transfers import Download
from labrack_shared import Entry, SessionFiles, file_history, normal_path
from labrack_shared.errors import NotFound, QuotaExceeded
from labrack_shared.files import require_in_session
from labrack_shared.paths import is_outside
from labrack_shared.workspace.versions import Versions
from labrack_shared.workspace.workspace import Workspace

router = APIRouter(prefix="/files")

FILES_SHOWN = 200
STEPS_SHOWN = 50
VERSIONS_SHOWN = 5


@router.get("")
async def browse(visitor: LoggedIn, choice: Chosen, path: str = "", offset: Offset = 0) -> Response:
    workspace, path = visitor.read("list files"), normal_path(path)
    try:
        entry = await to_thread.run_sync(workspace.files.stat, path)  # A lab's disk may hang.
    except NotFound:
        if not (address := await to_thread.run_sync(page_of_deleted, visitor, path)):
            raise
        return go_to(address)
    if entry.kind == "folder":
        return await to_thread.run_sync(_folder_page, visitor, workspace, entry.path, offset)
    if is_update(visitor.request):  # Or every update would be an audited preview.
        raise NotFound(f"{path!r} is no longer a folder.")
    is_file = entry.kind == "file"
    preview = await preview_of(visitor, entry, choice) if is_file else {}
    return await to_thread.run_sync(_file_page, visitor, workspace, entry, preview, offset)


@router.get("/names")
def names(visitor: LoggedIn, path: str = "") -> dict[str, str]:
    """The kind of each thing in a folder now, so that an upload replaces nothing unasked."""
    files = visitor.read("list files").files
    require_in_session(path)
    found = _entries(files, normal_path(path))
    return {
        posixpath.basename(e.path).encode(errors="backslashreplace").decode(): e.kind for e in found
    }


@router.get("/download")
async def download(visitor: LoggedIn, path: str) -> Response:
    with visitor.audited("download files", "files/get"):
        return await Download.of(visitor.portal, visitor.user.caller, path)


@router.post("/delete")
async def delete(visitor: LoggedIn, path: str) -> Response:
    try:
        gone = await file_routes.delete_file(path, visitor.user, visitor.portal)
    except QuotaExceeded as refusal:
        if not visitor.may("purge files"):
            raise
        return forms.refused(visitor.here("/files/purge", path=path), refusal)
    folder = visitor.here("/files", path=posixpath.dirname(gone.deleted))
    return visitor.go_on(folder, gone.model_dump(), said=f"“{gone.deleted}” is deleted.")


def _entries(files: SessionFiles, path: str) -> list[Entry]:
    try:
        return files.entries(path)
    except NotFound:
        return []  # The first upload will make it.


def _folder_page(visitor: Visitor, workspace: Workspace, path: str, offset: int) -> Response:
    rest, total = workspace.files.page(path, offset, folders_first=True)
    entries = list(itertools.islice(rest, FILES_SHOWN))
    return visitor.show(
        "folder.html",
        path=path,
        entries=entries,
        total=total,
        offset=offset,
        shown=FILES_SHOWN,
        workspace=workspace,
        owner=workspace.people.name_of(workspace.viewed.user_id),
    )


def _file_page(
    visitor: Visitor, workspace: Workspace, entry: Entry, preview: dict[str, Any], offset: int
) -> Response:
    session, held = workspace.holder_of(entry.path)
    values = {"entry": entry, "path": entry.path, "preview": preview}
    if entry.kind != "file" or is_outside(held):
        return visitor.show("file.html", history=None, kept=[], **values)
    history = file_history(session, held) if visitor.may("read files") else None
    steps = {"history": history, "links": HistoryLinks(visitor, workspace, session)}
    versions = Versions(session)
    kept = versions.of_file(held).kept if visitor.may("list versions") else []
    values |= steps | {"versions": versions, "kept": kept, "rows": kept[:VERSIONS_SHOWN]}
    return visitor.show("file.html", offset=offset, shown=STEPS_SHOWN, **values)
