"""Reading again, unasked, the files that an earlier labrack indexed."""

from contextlib import suppress
from typing import Any

from labrack_research.documents.embedding import embed_pending
from labrack_research.documents.index import READER, DocumentIndex, callers_index
from labrack_research.documents.indexing import Indexer
from labrack_research.documents.model import model_name, why_no_model
from labrack_research.settings import Documents
from labrack_shared import Call, LabrackError, QuotaExceeded, Scheduler, as_job

# What the first search may spend on it. A few papers take less, and are right at once.
FIRST_SEARCH_SECONDS = 3


def update_before_search(call: Call, scheduler: Scheduler, index: DocumentIndex) -> list[str]:
    """Notes on the files whose passages are still the old ones."""
    if index.read_only:
        is_marked = index.meta("reader") == READER
        old = index.outdated("reader", "failed") if is_marked else list(index.files())
        remedy = "A writer's document_index reads them again."
        return [f"{_as_read_before(old)} {remedy}"] if old else []
    indexer = Indexer(call, index)
    if is_first := indexer.mark_outdated():
        with suppress(QuotaExceeded):  # The old passages can still be searched.
            indexer.update(FIRST_SEARCH_SECONDS)
    notes = []
    waiting = index.outdated("reader")
    if waiting or (is_first and index.count("pending") and not why_no_model(call.settings)):
        request = as_job(
            update_index, {}, wait=False, key="update", files="current", restartable=True
        )
        try:
            progress = f"{scheduler.submit(call, request).id} is reading them again."
        except LabrackError as error:
            progress = f"They cannot be read again now: {error.message}"
        if waiting:
            notes.append(f"{_as_read_before(waiting)} {progress}")
    if failed := index.outdated("failed"):
        notes.append(
            f"{_as_read_before(failed)} Reading them again failed; document_index says why."
        )
    return notes


def update_index(call: Call) -> dict[str, Any]:
    """The job. It goes on to embed the passages that have changed."""
    with callers_index(call) as index:
        report = Indexer(call, index).update()
        if why_no_model(call.settings) or not index.count("pending"):
            return report
        index.use_model(model_name(call.settings[Documents]))
    return report | embed_pending(call)


def _as_read_before(paths: list[str]) -> str:
    return (
        f"As an earlier labrack left them, perhaps without exponents or pages ({len(paths)}): "
        f"{', '.join(paths[:3])[:200]}."
    )
