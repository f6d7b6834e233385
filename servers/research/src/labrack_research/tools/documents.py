"""The document tools."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

from pydantic import Field

from labrack_research.documents.embedding import start_embedding
from labrack_research.documents.index import index_file, open_index
from labrack_research.documents.indexing import Indexer
from labrack_research.documents.model import folder_problem
from labrack_research.documents.search import Mode, search
from labrack_research.documents.vector_search import VectorSearch
from labrack_research.settings import Documents
from labrack_research.tools.per_user_limit import PerUserLimit
from labrack_shared import Call, Need, Scheduler, Settings, Toolset
from labrack_shared.errors import InvalidInput, LimitExceeded, NotFound

mcp = Toolset()

MODEL = Need("embedding model", folder_problem)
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


@mcp.tool(needs=[MODEL], restartable=True)
def document_index(
    call: Call,
    scheduler: Scheduler,
    vector_search: VectorSearch,
    user_limit: PerUserLimit,
    paths: list[str],
) -> dict[str, Any]:
    """Make files searchable by document_search: PDF, text, Markdown, CSV, XLSX, transcripts.
    Keyword search works at once; vectors follow as a job. Only new and changed files are read.

    Args:
        paths: Files or folders; "." is the whole session.
    """
    if not paths:
        raise InvalidInput("No path was given.", 'Name files or folders, or "." for all.')
    if len(paths) > MAX_PATHS:
        raise LimitExceeded(f"A call takes at most {MAX_PATHS} paths.", "Name their folder.")
    file = index_file(call.session)
    with user_limit.slot(call, "documents"), open_index(file, create=True) as index:
        report = Indexer(call, index).run(paths)
        vectors = start_embedding(call, scheduler, index)
        if "job_id" in vectors:
            vector_search.follow(index)
    return report | {"vectors": vectors}


@mcp.tool(read_only=True, needs=[MODEL], restartable=True)
def document_search(
    call: Call,
    vector_search: VectorSearch,
    query: str,
    limit: Annotated[int, Field(ge=1, le=100)] = 5,
    mode: Mode = "hybrid",
) -> dict[str, Any]:
    """Find passages in the session's indexed documents, by keyword and meaning, best first. A hit
    gives its file and its page, row, line or start and end in seconds.

    Args:
        query: Words, a "quoted phrase" or a question.
        limit: Fewer hits get longer passages.
    """
    if len(query) > MAX_QUERY:
        raise LimitExceeded(f"A query has at most {MAX_QUERY} characters.", "Shorten it.")
    file = index_file(call.session)
    if not file.exists():
        raise NotFound("Nothing is indexed in this session.", "Call document_index first.")
    with open_index(file) as index:
        return search(call, index, vector_search, query, limit, mode)
