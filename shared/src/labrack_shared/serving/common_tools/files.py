"""The file tools."""

from typing import Annotated, Any, BinaryIO

from pydantic import Field

from labrack_shared.call import MAX_IMAGE_BYTES, Call
from labrack_shared.entries import Entry
from labrack_shared.errors import InvalidInput
from labrack_shared.files import CHUNK_BYTES, SessionFiles
from labrack_shared.formatting import timestamp, to_json_value, without_empty
from labrack_shared.history.lineage import file_history
from labrack_shared.paths import OWN, normal_path
from labrack_shared.replies import room_for
from labrack_shared.results import Rows, Text
from labrack_shared.serving.common_tools.history_page import page_of
from labrack_shared.serving.common_tools.versions import deleted_files
from labrack_shared.text import read_text
from labrack_shared.tools import Toolset

mcp = Toolset()

Offset = Annotated[int, Field(ge=0, lt=2**53)]
IMAGE_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}
# Web pages and notebooks are text too, and are shown as they are stored.
DOCUMENTS = (".docx", ".pptx")
TEXT_DOCUMENTS = (".html", ".htm", ".xhtml", ".ipynb")


@mcp.tool(read_only=True)
def file_list(
    call: Call, path: str = "", recursive: bool = False, offset: Offset = 0, deleted: bool = False
) -> dict[str, Any]:
    """List a folder of the session. Every tool sees these files by the same relative paths, and
    the read-only `lab_folders` as /lab/NAME/...

    Args:
        path: The folder; the top one if omitted.
        offset: `next_offset` of the previous page.
        deleted: Instead, list the deleted files in and below it that can be restored.
    """
    if deleted:
        return deleted_files(call, path, offset)
    found = call.files.stat(path)
    if found.kind == "file":
        entries, total = iter([found][offset:]), 1
    else:
        entries, total = call.files.page(path, offset, recursive)
    page = Rows(map(_describe, entries), offset=offset, total=total)
    reply = {"path": found.path, "entries": page, "total": total}
    if found.path:
        return reply
    has_own = call.workspace.role == "reader" and call.session.exists
    places = {"lab_folders": call.workspace.lab.paths, "own_results": OWN if has_own else None}
    places["folder_on_disk"] = call.workspace.folder_on_disk(call.workspace.viewed)
    return reply | without_empty(places)


@mcp.tool(read_only=True)
def file_read(call: Call, path: str, offset: Offset = 0, history: bool = False) -> dict[str, Any]:
    """Read a page of a text file (gzipped or not), or show a PNG or JPEG.

    Args:
        offset: Characters to skip: `next_offset` of the previous page.
        history: Instead, give the steps that made the file, back to the uploads.
    """
    if history:
        return page_of(file_history(*call.workspace.holder_of(path), call.cancelled), offset)
    with call.files.open(path) as file:
        return _read_page(call, path, file, offset)


def _read_page(call: Call, path: str, file: BinaryIO, offset: int) -> dict[str, Any]:
    start = file.read(max(map(len, IMAGE_SIGNATURES)))
    entry = call.files.stat(path)
    reply: dict[str, Any] = {"path": entry.path, "size": entry.size}
    for signature, mime_type in IMAGE_SIGNATURES.items():
        if start.startswith(signature):
            if not call.show(start + file.read(MAX_IMAGE_BYTES), mime_type):
                raise InvalidInput(f"{path} is too large to show.", "Use file_download_link.")
            return reply | {"mime_type": mime_type}
    if start.startswith(b"%PDF-") or (start.startswith(b"PK") and path.lower().endswith(DOCUMENTS)):
        raise InvalidInput(f"{path} is a document, not a text file.", "Use document_read.")
    if path.lower().endswith(TEXT_DOCUMENTS):
        reply["note"] = "This is its source. document_read gives its text, tables and pictures."
    file.seek(0)
    with read_text(file, path, newline="") as text:
        for skipped in range(0, offset, CHUNK_BYTES):
            call.raise_if_cancelled()
            if not text.read(min(CHUNK_BYTES, offset - skipped)):
                break
        return reply | {"content": Text(text.read(room_for()), offset=offset)}


@mcp.tool(destructive=True)
def file_write(files: SessionFiles, path: str, content: str) -> dict[str, Any]:
    """Write a text file, replacing any of that name. For a large file use file_upload_link."""
    data = content.encode()
    return {"path": files.save(path, data), "size": len(data)}


@mcp.tool(destructive=True)
def file_delete(files: SessionFiles, path: str) -> dict[str, Any]:
    """Delete a file, or a folder with all that it holds. file_restore brings it back."""
    files.delete(path)
    return {"path": normal_path(path), "deleted": True}


def _describe(entry: Entry) -> dict[str, Any]:
    size = {"size": entry.size} if entry.kind == "file" else {}
    modified = timestamp(entry.modified)
    return {"path": to_json_value(entry.path), "type": entry.kind, **size, "modified": modified}
