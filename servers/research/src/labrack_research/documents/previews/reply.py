"""The server's side of a preview."""

from typing import Any

from labrack_research.documents.formats import check_size
from labrack_research.documents.previews.kinds import preview
from labrack_research.documents.viewing import page_range
from labrack_research.settings import Documents
from labrack_shared import Call, Worker

# Someone is waiting for the page.
MAX_SECONDS = 20


def preview_page(call: Call, path: str, pages: str | None) -> dict[str, Any]:
    limits, entry = call.settings[Documents], call.files.stat(path)
    check_size(path, entry.size, limits.max_file)
    pinned = call.files.pin(path, call.scratch / "document")
    seconds, (number, _) = min(limits.seconds, MAX_SECONDS), page_range(pages)
    arguments = {"file": pinned.name, "name": entry.path, "number": number}
    with Worker(call.scratch, seconds, limits.memory, call.cancelled) as worker:
        return dict(worker.run(f"Reading {path}", preview, **arguments))
