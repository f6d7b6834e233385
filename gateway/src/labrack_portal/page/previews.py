"""What a file's page shows of its content."""

import posixpath
from dataclasses import dataclass
from typing import Annotated, Any

from anyio import move_on_after, to_thread
from fastapi import APIRouter, Depends, Query
from markupsafe import Markup
from starlette.responses import Response

from labrack_portal.page.visitor import LoggedIn, Visitor
from labrack_portal.routes.transfers import Download
from labrack_shared import Entry, SessionFiles
from labrack_shared.errors import InvalidInput, LabrackError, TimedOut
from labrack_shared.formatting import first_few
from labrack_shared.paths import is_outside

router = APIRouter(prefix="/files")

FIGURES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".svg": "svg+xml"}
FIGURES |= {".gif": "gif", ".webp": "webp"}
"""Each with its media type, after `image/`."""
TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".xls", ".parquet")
TEXT_DOCUMENTS = (".md", ".markdown", ".rmd", ".qmd", ".ipynb")
DOCUMENTS = (".pdf", ".docx", ".pptx", *TEXT_DOCUMENTS)
# Still a sandbox without scripts, but a drawing may style itself and embed pictures.
FIGURE_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
CHARACTERS_SHOWN = 20_000
UNASKED_BYTES = 20 * 10**6
"""A larger figure, table or document is shown only on request."""
BEFORE_JOB = 0.9
"""The part of `jobs.after_seconds` after which a call that must not become a job is given up."""


@dataclass(frozen=True)
class Choice:
    """What the address says about the preview."""

    asked: bool = False
    sheet: str | None = None
    block: int | None = None
    page: Annotated[int, Query(ge=1, lt=10**9)] = 1
    source: bool = False


Chosen = Annotated[Choice, Depends()]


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


async def preview_of(visitor: Visitor, entry: Entry, choice: Choice) -> dict[str, Any]:
    """What cannot be shown in its own form is shown as text, if it is text."""
    if not entry.size:
        return {"is_empty": True}
    suffix = _suffix(entry.path.removesuffix(".gz"))
    is_figure = _suffix(entry.path) in FIGURES and visitor.may("read files")
    is_table = suffix in TABLES and visitor.may("preview tables")
    is_document = _suffix(entry.path) in DOCUMENTS and visitor.may("preview documents")
    has_source = is_document and suffix in TEXT_DOCUMENTS and visitor.may("read files")
    preview: dict[str, Any] = {"has_source": has_source, "is_source": has_source and choice.source}
    try:
        if preview["is_source"]:
            pass
        elif (
            (is_figure or is_table or is_document)
            and entry.size > UNASKED_BYTES
            and not choice.asked
        ):
            preview["on_request"] = True
        elif is_figure:
            return {"figure": True}
        elif is_table:
            return await _table(visitor, entry.path, choice)
        elif is_document:
            return preview | await _document(visitor, entry.path, choice.page)
    except LabrackError as error:
        # The next steps of `document_read` are for a client.
        preview["problem"] = error.message if is_document else str(error)
        if "sheets" in error.details:
            return preview | {"workbook": error.details}
    if visitor.may("read files"):
        files = visitor.read("read files").files
        with visitor.portal.audit.recording(visitor.user.caller, "files/get"):
            preview |= await to_thread.run_sync(_start_of, files, entry.path)
    return preview


async def _document(visitor: Visitor, path: str, page: int) -> dict[str, Any]:
    """It is given up before it would become a job."""
    with move_on_after(visitor.portal.settings.jobs.after_seconds * BEFORE_JOB):
        document = await visitor.call("preview documents", path=path, pages=str(page))
        if "job_id" in document:
            return document
        return {"document": await to_thread.run_sync(_with_addresses, visitor, document)}
    raise TimedOut("This file takes too long to read here.")


def _with_addresses(visitor: Visitor, document: dict[str, Any]) -> dict[str, Any]:
    """The server has made the HTML harmless, and has left in it the paths that it names."""
    files, unshown = visitor.read("preview documents").files, dict[str, None]()

    def piece_of(piece: str | dict[str, str]) -> str:
        if isinstance(piece, str):
            return Markup(piece)
        if "link" in piece:
            return visitor.file_url("/files", piece["link"])
        if not (visitor.may("read files") and _is_figure(files, piece["figure"])):
            unshown[piece["figure"]] = None
        return visitor.file_url("/files/figure", piece["figure"])

    for block in document["blocks"]:
        block["html"] = Markup().join(map(piece_of, block["html"]))
    if unshown:
        paths = first_few(list(unshown), 5)
        document["notes"].append(f"These images are missing, or cannot be shown here: {paths}.")
    return document


def _is_figure(files: SessionFiles, path: str) -> bool:
    try:
        return _suffix(path) in FIGURES and files.stat(path).kind == "file"
    except LabrackError:
        return False


async def _table(visitor: Visitor, path: str, choice: Choice) -> dict[str, Any]:
    """A slow preview becomes a job, but not that of a lab folder's file or a reader's.

    The job would show the one to the session's members, and need a session for the other.
    """
    chosen = {"sheet": choice.sheet, "block": choice.block}
    given = {name: value for name, value in chosen.items() if value is not None}
    may_be_job = not is_outside(path) and visitor.caller.role != "reader"
    seconds = visitor.portal.settings.jobs.after_seconds * BEFORE_JOB
    with move_on_after(None if may_be_job else seconds):
        table = await visitor.call("preview tables", path=path, **given)
        return table if "job_id" in table else {"table": table, "workbook": table}
    raise TimedOut("This table takes too long to read here.", "Ask your client for table_preview.")


def _start_of(files: SessionFiles, path: str) -> dict[str, Any]:
    try:
        with files.open_text(path) as text:
            return {"text": text.read(CHARACTERS_SHOWN), "is_cut": bool(text.read(1))}
    except InvalidInput as error:
        return {"not_text": error.message}


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()
