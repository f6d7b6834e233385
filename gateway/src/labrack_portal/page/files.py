"""A session's folders, and each file with its preview and history."""

import itertools
import posixpath
from typing import Any

from anyio import move_on_after, to_thread
from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page.history_links import HistoryLinks
from labrack_portal.page.versions import page_of_deleted, purge_page
from labrack_portal.page.visitor import LoggedIn, Offset, Visitor, go_to
from labrack_portal.routes import files as file_routes
from labrack_portal.routes.transfers import Download
from labrack_shared import Entry, SessionFiles, file_history, normal_path
from labrack_shared.errors import InvalidInput, LabrackError, NotFound, QuotaExceeded, TimedOut
from labrack_shared.files import require_in_session
from labrack_shared.paths import is_outside
from labrack_shared.workspace.versions import Versions
from labrack_shared.workspace.workspace import Workspace

router = APIRouter(prefix="/files")

FIGURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".svg": "svg+xml"}
"""Each with its media type, after `image/`."""
TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".xls", ".parquet")
# Still a sandbox without scripts, but a drawing may style itself and embed pictures.
FIGURE_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
FILES_SHOWN = 200
STEPS_SHOWN = 50
VERSIONS_SHOWN = 5
CHARACTERS_SHOWN = 20_000
UNASKED_BYTES = 20 * 10**6
"""A larger figure or table is shown only on request."""
BEFORE_JOB = 0.9
"""The part of `jobs.after_seconds` after which a call that must not become a job is given up."""


@router.get("")
async def browse(
    visitor: LoggedIn,
    path: str = "",
    offset: Offset = 0,
    asked: bool = False,
    sheet: str | None = None,
    block: int | None = None,
) -> Response:
    workspace, path = visitor.read("list files"), normal_path(path)
    try:
        entry = await to_thread.run_sync(workspace.files.stat, path)  # A lab's disk may hang.
    except NotFound:
        if not (address := await to_thread.run_sync(page_of_deleted, visitor, path)):
            raise
        return go_to(address)
    if entry.kind == "folder":
        return await to_thread.run_sync(_folder_page, visitor, workspace, entry.path, offset)
    is_file = entry.kind == "file"
    preview = await _preview(visitor, entry, asked, sheet=sheet, block=block) if is_file else {}
    return await to_thread.run_sync(_file_page, visitor, workspace, entry, preview, offset)


@router.get("/names")
def names(visitor: LoggedIn, path: str = "") -> list[str]:
    """What a folder holds at this moment, so that an upload replaces nothing unasked."""
    files = visitor.read("list files").files
    require_in_session(path)
    found = _entries(files, normal_path(path))
    return [posixpath.basename(entry.path).encode(errors="replace").decode() for entry in found]


@router.get("/download")
async def download(visitor: LoggedIn, path: str) -> Response:
    with visitor.audited("download files", "files/get"):
        return await Download.of(visitor.portal, visitor.user.caller, path)


@router.get("/figure")
async def figure(visitor: LoggedIn, path: str) -> Response:
    """For an `<img>`, where no script runs. Opened by itself, it is a download like any other."""
    with visitor.audited("read files", "files/get"):
        if _suffix(path) not in FIGURES:
            raise InvalidInput(f"{path!r} is not a figure.")
        response = await Download.of(visitor.portal, visitor.user.caller, path)
    response.headers["content-type"] = f"image/{FIGURES[_suffix(path)]}"
    response.headers["content-security-policy"] = FIGURE_POLICY
    response.headers["cross-origin-resource-policy"] = "same-origin"
    return response


@router.post("/delete")
async def delete(visitor: LoggedIn, path: str) -> Response:
    try:
        gone = await file_routes.delete_file(path, visitor.user, visitor.portal)
    except QuotaExceeded as refusal:
        if not visitor.may("purge files"):
            raise
        return await to_thread.run_sync(purge_page, visitor, path, refusal)
    folder = visitor.here("/files", path=posixpath.dirname(gone.deleted))
    return visitor.go_on(folder, gone.model_dump())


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


async def _preview(visitor: Visitor, entry: Entry, asked: bool, **choice: object) -> dict[str, Any]:
    is_figure = _suffix(entry.path) in FIGURES and visitor.may("read files")
    is_table = _suffix(entry.path.removesuffix(".gz")) in TABLES and visitor.may("preview tables")
    preview: dict[str, Any] = {}
    if (is_figure or is_table) and entry.size > UNASKED_BYTES and not asked:
        preview["on_request"] = True
    elif is_figure:
        return {"figure": True}
    elif is_table:
        given = {name: value for name, value in choice.items() if value is not None}
        try:
            table = await _table(visitor, entry.path, given)
        except LabrackError as error:
            preview["problem"] = str(error)
        else:
            return table if "job_id" in table else {"table": table}
    if visitor.may("read files"):
        files = visitor.read("read files").files
        with visitor.portal.audit.recording(visitor.user.caller, "files/get"):
            preview |= await to_thread.run_sync(_start_of, files, entry.path)
    return preview


async def _table(visitor: Visitor, path: str, choice: dict[str, object]) -> dict[str, Any]:
    """A slow preview becomes a job, but not that of a lab folder's file or a reader's.

    The job would show the one to the session's members, and need a session for the other.
    """
    may_be_job = not is_outside(path) and visitor.caller.role != "reader"
    seconds = visitor.portal.settings.jobs.after_seconds * BEFORE_JOB
    with move_on_after(None if may_be_job else seconds):
        return await visitor.call("preview tables", path=path, **choice)
    raise TimedOut("This table takes too long to read here.", "Ask your client for table_preview.")


def _start_of(files: SessionFiles, path: str) -> dict[str, Any]:
    try:
        with files.open_text(path) as text:
            return {"text": text.read(CHARACTERS_SHOWN), "is_cut": bool(text.read(1))}
    except InvalidInput as error:
        return {"not_text": error.message}


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()
