"""A session's folders, and each file with its preview and history."""

import posixpath
from functools import partial
from typing import Any, Literal

from anyio import to_thread
from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.access import audited
from labrack_portal.page.versions import kept_versions, page_of_deleted, purge_page
from labrack_portal.page.visitor import LoggedIn, Offset, Visitor, go_to
from labrack_portal.routes import files as file_routes
from labrack_portal.routes.transfers import Download
from labrack_shared import Entry, Session, SessionFiles, file_history, normal_path
from labrack_shared.errors import InvalidInput, LabrackError, NotFound, QuotaExceeded
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.steps import FileState
from labrack_shared.workspace.versions import Versions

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


@router.get("")
async def browse(
    visitor: LoggedIn,
    path: str = "",
    offset: Offset = 0,
    asked: bool = False,
    sheet: str | None = None,
    block: int | None = None,
) -> Response:
    files, path = visitor.read("list files").files, normal_path(path)
    try:
        entry = files.stat(path) if path else None
    except NotFound:
        if not (address := await to_thread.run_sync(page_of_deleted, visitor, path)):
            raise
        return go_to(address)
    if entry and entry.kind != "folder":
        if entry.kind != "file":
            return visitor.show("file.html", entry=entry, preview={}, history=None, kept=[])
        preview = await _preview(visitor, entry, asked, sheet=sheet, block=block)
        return await to_thread.run_sync(_file_page, visitor, entry, preview, offset)
    entries = await to_thread.run_sync(_entries, files, path)
    entries.sort(key=lambda entry: (entry.kind != "folder", entry.path.casefold()))
    return visitor.show("folder.html", path=path, entries=entries, offset=offset, shown=FILES_SHOWN)


@router.get("/names")
def names(visitor: LoggedIn, path: str = "") -> list[str]:
    """What a folder holds at this moment, so that an upload replaces nothing unasked."""
    found = _entries(visitor.read("list files").files, normal_path(path))
    return [posixpath.basename(entry.path).encode(errors="replace").decode() for entry in found]


@router.get("/download")
async def download(visitor: LoggedIn, path: str) -> Response:
    return await file_routes.get_file(path, visitor.user, visitor.portal)


@router.get("/figure")
async def figure(visitor: LoggedIn, path: str) -> Response:
    """For an `<img>`, where no script runs. Opened by itself, it is a download like any other."""
    with audited(visitor.portal, visitor.user, "read files", "files/get"):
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
        return await to_thread.run_sync(purge_page, visitor, path, refusal)
    folder = visitor.here("/files", path=posixpath.dirname(gone.deleted))
    return visitor.go_on(folder, gone.model_dump())


def _entries(files: SessionFiles, path: str) -> list[Entry]:
    try:
        return files.entries(path)
    except NotFound:
        return []  # The first upload will make it.


def _file_page(visitor: Visitor, entry: Entry, preview: dict[str, Any], offset: int) -> Response:
    session = visitor.read("list files").session
    history = file_history(session, entry.path) if visitor.may("read files") else None
    steps = {"history": history, "change_since": partial(_change_since, session), "offset": offset}
    versions = Versions(session)
    kept = kept_versions(versions, entry.path) if visitor.may("list versions") else []
    values = steps | {"versions": versions, "kept": kept, "rows": kept[:VERSIONS_SHOWN]}
    return visitor.show("file.html", entry=entry, preview=preview, shown=STEPS_SHOWN, **values)


def _change_since(session: Session, then: FileState) -> Literal["changed", "deleted"] | None:
    """None if its path still leads to what the step read or wrote."""
    try:
        now = FileState.of(session.files.stat(then.path))
    except LabrackError:
        return "deleted"
    if now.version == then.version:
        return None
    is_same = now.size == then.size and Hashes(session).fill(now).content == then.content
    return None if is_same else "changed"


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
            table = await visitor.call("preview tables", path=entry.path, **given)
        except LabrackError as error:
            preview["problem"] = str(error)
        else:
            return table if "job_id" in table else {"table": table}
    if visitor.may("read files"):
        files = visitor.read("read files").files
        with visitor.portal.audit.recording(visitor.user.caller, "files/get"):
            preview |= await to_thread.run_sync(_start_of, files, entry.path)
    return preview


def _start_of(files: SessionFiles, path: str) -> dict[str, Any]:
    try:
        with files.open_text(path) as text:
            return {"text": text.read(CHARACTERS_SHOWN), "is_cut": bool(text.read(1))}
    except InvalidInput as error:
        return {"not_text": error.message}


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()
