"""Finding passages by keyword and by meaning, and making hits of the best."""

import posixpath
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, Literal

from labrack_research.documents.freshness import check_all, check_unchanged
from labrack_research.documents.fusion import hybrid_order
from labrack_research.documents.index import DocumentIndex
from labrack_research.documents.model import model_name, why_no_model
from labrack_research.documents.passages import best_excerpt
from labrack_research.documents.vector_search import VectorSearch, Window
from labrack_research.documents.words import query_terms
from labrack_research.settings import Documents
from labrack_shared import Brief, Call, Excerpt, Rows, Unavailable

Mode = Literal["hybrid", "keyword", "semantic"]

CANDIDATES = 100
# A passage has several vectors, and counts by its nearest.
VECTOR_CANDIDATES = 300
# Up to here every file is checked at each search. Beyond, only when a hit proves stale.
FEW_FILES = 200
MIN_EXCERPT = 300
WITHOUT_VECTORS = {
    "hybrid": "The others keep their places by keyword.",
    "semantic": "The others were not searched.",
}


def search(
    call: Call, index: DocumentIndex, vectors: VectorSearch, query: str, limit: int, mode: Mode
) -> dict[str, Any]:
    terms = query_terms(query)
    checked_all = index.count("files") <= FEW_FILES
    while True:
        if checked_all:
            check_all(index, call.files)
        notes: list[str] = []
        keyword = {} if mode == "semantic" else index.matching(terms, CANDIDATES)
        # Before the vectors are searched, so that one that comes meanwhile counts as missing.
        pending = index.pending_among(keyword)
        near = {} if mode == "keyword" else _by_meaning(call, index, vectors, query, mode, notes)
        if mode == "semantic" and not near:
            keyword = index.matching(terms, CANDIDATES)
        cosines = {passage: window.cosine for passage, window in near.items()}
        order = hybrid_order(keyword, cosines, pending)
        hits, found_stale = _hits(call, index, order, {"keyword": keyword, "semantic": near}, limit)
        if checked_all or not found_stale:
            break
        checked_all = True
    if changed := index.changed_paths():
        indexer = "A writer's document_index" if index.read_only else "document_index"
        notes.append(
            f"Left out, as changed since they were indexed ({len(changed)}): "
            f"{', '.join(changed[:3])[:300]}. {indexer} reads them again."
        )
    if unreachable := ", ".join(sorted(index.unreachable)):
        notes.append(f"Left out, as empty or not mounted: {unreachable}.")
    used = mode if near else "keyword"
    briefs = (_with_excerpt(hit, terms, near.get(passage)) for passage, hit in hits.items())
    return {"hits": Brief(list(hits.values()), Rows(briefs)), "mode": used, "notes": notes}


def _by_meaning(
    call: Call,
    index: DocumentIndex,
    vectors: VectorSearch,
    query: str,
    mode: Mode,
    notes: list[str],
) -> dict[int, Window]:
    """The nearest passages, each with its nearest part."""
    settings = call.settings[Documents]
    pending, total = index.count("pending"), index.count("passages")
    problem = why_no_model(call.settings)
    if not problem and index.meta("model") != model_name(settings):
        problem = "The passages have no vectors of the present model; document_index adds them."
    if not problem and pending:
        progress = f"{total - pending} of {total} passages have vectors so far."
        remedy = index.meta("problem") or "If no job is adding the rest, document_index starts one."
        if pending < total:
            notes.append(f"{progress} {WITHOUT_VECTORS[mode]} {remedy}")
        else:
            problem = f"{progress} {remedy}"
    near: dict[int, Window] = {}
    if total and not problem:
        try:
            for window in vectors.search(index, query, VECTOR_CANDIDATES):
                if len(near) < CANDIDATES:
                    near.setdefault(window.passage, window)
        except Unavailable as error:
            problem = str(error)
    if problem:
        notes.append(f"Searched by keyword alone. {problem}")
    return near


def _hits(
    call: Call,
    index: DocumentIndex,
    order: list[int],
    rankings: Mapping[str, Collection[int]],
    limit: int,
) -> tuple[dict[int, dict[str, Any]], bool]:
    """The best passages of files that are still as indexed, and whether any was not."""
    hits: dict[int, dict[str, Any]] = {}
    seen_cues, found_stale = set(), False
    for passage in order:
        found = index.passage(passage)
        if not found or not check_unchanged(index, call.files, found[0]):
            found_stale = True
            continue
        file, place, text = found
        if "start" in place:
            # A recording's .srt, .vtt and .txt say the same.
            if (cue := (posixpath.splitext(file.path)[0], text)) in seen_cues:
                continue
            seen_cues.add(cue)
        ways = [way for way, ranking in rankings.items() if passage in ranking]
        match = "both" if len(ways) > 1 else ways[0]
        hits[passage] = {"path": file.path, "page": None, **place, "match": match, "text": text}
        if len(hits) == limit:
            break
    return hits, found_stale


def _with_excerpt(hit: dict[str, Any], terms: list[str], nearest: Window | None) -> dict[str, Any]:
    cut = partial(best_excerpt, hit["text"], terms, nearest.start if nearest else 0)
    return hit | {"text": Excerpt(hit["text"], MIN_EXCERPT, cut)}
