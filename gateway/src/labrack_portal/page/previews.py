"""What a file's page shows of its content."""

import posixpath
from typing import Any

from anyio import move_on_after, to_thread
from fastapi import APIRouter
from starlette.responses import Response

from labrack_portal.page.visitor import LoggedIn, Visitor
from labrack_portal.routes.transfers import Download
from labrack_shared import Entry, SessionFiles
from labrack_shared.errors import InvalidInput, LabrackError, TimedOut
from labrack_shared.paths import is_outside

router = APIRouter(prefix="/files")

FIGURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".svg": "svg+xml"}
"""Each with its media type, after `image/`."""
TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".xls", ".parquet")
# Still a sandbox without scripts, but a drawing may style itself and embed pictures.
FIGURE_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
CHARACTERS_SHOWN = 20_000
UNASKED_BYTES = 20 * 10**6
"""A larger figure or table is shown only on request."""
BEFORE_JOB = 0.9
"""The part of `jobs.after_seconds` after which a call that must not become a job is given up."""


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


async def preview_of(
    visitor: Visitor, entry: Entry, asked: bool, **choice: object
) -> dict[str, Any]:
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
