"""The document tools."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

from pydantic import Field

from labrack_research.documents.embedding import start_embedding
from labrack_research.documents.index import callers_index, index_file
from labrack_research.documents.indexing import Indexer
from labrack_research.documents.model import folder_problem
from labrack_research.documents.previews.reply import preview_page
from labrack_research.documents.reading import read_pages
from labrack_research.documents.recognition import OCR_NOTE, TESSERACT
from labrack_research.documents.search import Mode, search
from labrack_research.documents.updating import update_before_search
from labrack_research.documents.vector_search import VectorSearch
from labrack_research.settings import Documents
from labrack_shared import Call, CallLimit, Need, Scheduler, Settings, Toolset
from labrack_shared.errors import InvalidInput, LimitExceeded, NotFound

mcp = Toolset()

MODEL = Need("embedding model", folder_problem)
INDEXES = CallLimit.of_workers("that index documents")
READS_DOCUMENTS = CallLimit.of_workers("that read documents")
MAINTAIN_SECONDS = 2
MAX_QUERY = 2000
MAX_PATHS = 10_000


@mcp.provide
async def open_vector_search(settings: Settings) -> AsyncIterator[VectorSearch]:
    vector_search = VectorSearch(settings[Documents])

    async def maintain() -> None:
        while True:
            await asyncio.sleep(MAINTAIN_SECONDS)
            await asyncio.to_thread(vector_search.maintain)

    maintaining = asyncio.create_task(maintain())
    try:
        yield vector_search
    finally:
        maintaining.cancel()
        vector_search.close()


@mcp.tool(needs=[MODEL, TESSERACT], restartable=True, limit=INDEXES)
def document_index(
    call: Call, scheduler: Scheduler, vector_search: VectorSearch, paths: list[str]
) -> dict[str, Any]:
    """Make files searchable by document_search: PDF, DOCX, PPTX, HTML, notebooks, text, CSV, XLSX,
    transcripts. Keywords work at once; vectors follow as a job. Unchanged files are not read.

    Args:
        paths: Files or folders; "." is the whole session.
    """
    if not paths:
        raise InvalidInput("No path was given.", 'Name files or folders, or "." for all.')
    if len(paths) > MAX_PATHS:
        raise LimitExceeded(f"A call takes at most {MAX_PATHS} paths.", "Name their folder.")
    with callers_index(call, create=True) as index:
        report = Indexer(call, index).run(paths)
        vectors = start_embedding(call, scheduler, index)
        if "job_id" in vectors:
            vector_search.follow(index)
    return report | {"vectors": vectors}


@mcp.tool(read_only=True, needs=[MODEL], restartable=True)
def document_search(
    call: Call,
    scheduler: Scheduler,
    vector_search: VectorSearch,
    query: str,
    limit: Annotated[int, Field(ge=1, le=100)] = 5,
    mode: Mode = "hybrid",
) -> dict[str, Any]:
    """Find passages in the session's indexed documents, by keyword and meaning, best first. A hit
    gives its file and its page, part, cell, row, line or start and end in seconds.

    Args:
        query: Words, a "quoted phrase" or a question.
        limit: Fewer hits get longer passages.
    """
    if len(query) > MAX_QUERY:
        raise LimitExceeded(f"A query has at most {MAX_QUERY} characters.", "Shorten it.")
    if not (call.workspace.viewed.exists and index_file(call.workspace.viewed).exists()):
        who = "Ask its owner or a writer to call" if call.caller.role == "reader" else "Call"
        raise NotFound("Nothing is indexed in this session.", f"{who} document_index first.")
    with callers_index(call) as index:
        notes = update_before_search(call, scheduler, index)
        reply = search(call, index, vector_search, query, limit, mode)
    if any("ocr" in hit for hit in reply["hits"].whole):
        notes.append(OCR_NOTE)
    return reply | {"notes": reply["notes"] + notes}


@mcp.tool(read_only=True, needs=[TESSERACT], restartable=True, limit=READS_DOCUMENTS)
def document_read(
    call: Call,
    path: str,
    pages: Annotated[str | None, Field(coerce_numbers_to_str=True)] = None,
    image: bool = False,
    offset: Annotated[int, Field(ge=0)] = 0,
) -> dict[str, Any]:
    """Read a PDF, DOCX, PPTX, HTML file or notebook, with tables in Markdown. Needs no index.

    Args:
        pages: "3" or "3-5": pages, slides, cells or parts.
        image: Show them as images, to see figures.
        offset: From `next` of the previous reply.
    """
    if call.is_for_page:
        return preview_page(call, path, pages)
    return read_pages(call, path, pages, image, offset)
