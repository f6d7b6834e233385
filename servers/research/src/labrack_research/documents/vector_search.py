"""Search by meaning: each session's Chroma collection, and the model that embeds queries.

Embedded Chroma must have one process, so jobs write their vectors to the session's SQLite file
and the server copies them here. A collection is thus never more than a copy, and can be rebuilt.
"""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from labrack_research.documents.index import DocumentIndex, open_index
from labrack_research.documents.model import EmbeddingModel
from labrack_research.settings import Documents
from labrack_shared import Conflict, Unavailable, locked, remove_tree

log = logging.getLogger(__name__)

IDLE_SECONDS = 120
MAX_OPEN = 8
BATCH = 1000
HNSW = {"space": "cosine", "ef_construction": 200, "ef_search": 400}
# Two threads that import these libraries at once can see a half-initialised module.
LOADING = threading.Lock()


class Window(NamedTuple):
    """A stretch of a passage that has a vector, and how near that is to the query."""

    passage: int
    start: int
    cosine: float


class Collection:
    """One session's vectors in Chroma. Hold `lock` to use it."""

    def __init__(self, index_file: Path, name: str) -> None:
        self.index_file, self.name = index_file, name
        self.folder = index_file.parent / f"chroma-{name}"
        self.lock = threading.Lock()
        self.used = time.monotonic()
        self.evicted = False
        self._resources = ExitStack()
        self._chroma: Any = None
        self._ids: set[int] = set()
        self._version = (0, 0)

    def sync(self, index: DocumentIndex) -> None:
        """Make it hold the index's vectors, and no others."""
        if (version := index.vectors_version()) == self._version:
            return
        self._open()
        import numpy as np

        wanted = index.vector_ids()
        for batch in _batches(self._ids - wanted):
            self._chroma.delete(ids=list(map(str, batch)))
            self._ids.difference_update(batch)
        for batch in _batches(wanted - self._ids):
            if rows := index.vectors(batch):
                vectors = np.stack([np.frombuffer(vector, "<f4") for _, vector in rows])
                self._chroma.upsert(ids=[str(number) for number, _ in rows], embeddings=vectors)
                self._ids.update(number for number, _ in rows)
        self._version, self.used = version, time.monotonic()

    def nearest(self, vector: Any, count: int) -> dict[int, float]:
        """The nearest vectors and their cosines, nearest first."""
        if not self._ids:
            return {}
        found = self._chroma.query([vector], n_results=count, include=["distances"])
        pairs = zip(found["ids"][0], found["distances"][0], strict=True)
        return {int(number): 1 - distance for number, distance in pairs}

    def close(self) -> None:
        self._chroma, self._ids, self._version = None, set(), (0, 0)
        self._resources.close()

    def _open(self) -> None:
        if self._chroma is not None:
            return
        with LOADING:
            import chromadb
            from chromadb.config import Settings

        in_use = Unavailable(
            "Another labrack process has this session's vectors open.",
            f"It lets go of them after {IDLE_SECONDS} s without a search.",
        )
        self._resources.enter_context(locked(self.folder.with_name("chroma.lock"), busy=in_use))
        for other in set(self.index_file.parent.glob("chroma-*")) - {self.folder}:
            remove_tree(other)  # Damaged, or of an earlier model.
        client: Any = chromadb.PersistentClient(self.folder, Settings(anonymized_telemetry=False))
        self._resources.callback(client.close)
        chroma = client.get_or_create_collection(
            "passages", embedding_function=None, configuration={"hnsw": HNSW}
        )
        for offset in range(0, chroma.count(), 10 * BATCH):
            page = chroma.get(include=[], limit=10 * BATCH, offset=offset)
            self._ids.update(map(int, page["ids"]))
        self._chroma = chroma


class VectorSearch:
    """One for the server. Nothing is imported or loaded until a session has vectors."""

    def __init__(self, settings: Documents) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._model: EmbeddingModel | None = None
        self._collections: dict[str, Collection] = {}

    def search(self, index: DocumentIndex, query: str, count: int) -> list[Window]:
        """Nearest first."""
        with LOADING:
            self._model = self._model or EmbeddingModel(self._settings, threads=1, download=False)
        vector = self._model.query(query)
        try:
            return self._nearest(index, vector, count)
        except Unavailable:
            raise
        except Exception:  # On a damaged file Chroma raises even AttributeError.
            log.exception("Rebuilding a damaged Chroma collection")
            with self._locked_collection(index) as collection:
                self._evict(collection)
                # Chroma remembers a path that failed, so the new copy gets another.
                index.set_meta("collection", secrets.token_hex(8))
            return self._nearest(index, vector, count)

    def follow(self, index: DocumentIndex) -> Collection:
        """Have `maintain` copy an index's vectors as they come, so that a search need not."""
        name = index.meta("collection")
        with self._lock:
            collection = self._collections.setdefault(name, Collection(index.file, name))
            collection.used = time.monotonic()
        return collection

    def maintain(self) -> None:
        """Copy the vectors of running jobs, and close what is idle or deleted."""
        with self._lock:
            latest_first = sorted(self._collections.values(), key=lambda c: c.used, reverse=True)
        for rank, collection in enumerate(latest_first):
            if collection.lock.acquire(blocking=False):
                try:
                    idle = time.monotonic() - collection.used > IDLE_SECONDS
                    if idle or rank >= MAX_OPEN or not self._sync_if_current(collection):
                        self._evict(collection)
                finally:
                    collection.lock.release()

    def close(self) -> None:
        for collection in list(self._collections.values()):
            with collection.lock:
                self._evict(collection)

    def _nearest(self, index: DocumentIndex, vector: Any, count: int) -> list[Window]:
        with self._locked_collection(index) as collection:
            collection.sync(index)
            cosines = collection.nearest(vector, count)
        windows = index.windows(list(cosines))
        if 2 * len(windows) < len(cosines):  # Most are of files that the caller may not read.
            cosines = _nearest_seen(index, vector, count)
            windows = index.windows(list(cosines))
        return [Window(passage, start, cosines[number]) for number, passage, start in windows]

    def _sync_if_current(self, collection: Collection) -> bool:
        try:
            with open_index(collection.index_file) as index:
                if is_current := index.meta("collection") == collection.name:
                    collection.sync(index)
                return is_current
        except (Conflict, Unavailable):
            return False
        except Exception:
            log.exception("Copying vectors to Chroma failed; the next search tries again")
            return False

    def _evict(self, collection: Collection) -> None:
        collection.close()
        collection.evicted = True
        with self._lock:
            self._collections.pop(collection.name, None)
        if not collection.index_file.exists():
            # Chroma makes its folders again if it writes while its session is being deleted.
            remove_tree(collection.folder)

    @contextmanager
    def _locked_collection(self, index: DocumentIndex) -> Iterator[Collection]:
        while True:
            collection = self.follow(index)
            with collection.lock:
                if not collection.evicted:
                    yield collection
                    return


def _nearest_seen(index: DocumentIndex, vector: Any, count: int) -> dict[int, float]:
    """As `Collection.nearest`, by comparing each of the caller's vectors."""
    import numpy as np

    best: list[tuple[float, int]] = []
    for rows in index.seen_vectors(BATCH):
        vectors = np.stack([np.frombuffer(each, "<f4") for _, each in rows])
        cosines = vectors @ vector / (np.linalg.norm(vectors, axis=1) * np.linalg.norm(vector))
        found = zip(cosines.tolist(), (number for number, _ in rows), strict=True)
        best = sorted([*best, *found], reverse=True)[:count]
    return {number: cosine for cosine, number in best}


def _batches(ids: set[int]) -> Iterator[list[int]]:
    ordered = sorted(ids)
    return (ordered[at : at + BATCH] for at in range(0, len(ordered), BATCH))
