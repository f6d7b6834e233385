"""Search by meaning: each session's Chroma collection, and the model that embeds queries.

Embedded Chroma must have one process, so jobs write their vectors to the session's SQLite file
and the server copies them here. A collection is thus never more than a copy, and can be rebuilt.
"""

import fcntl
import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from labrack_research.documents.model import Model
from labrack_research.documents.store import Store, open_store
from labrack_shared.errors import Conflict, Unavailable
from labrack_shared.settings.documents import Documents
from labrack_shared.storage.confine import remove_tree

log = logging.getLogger(__name__)

IDLE_SECONDS = 120
MAX_OPEN = 8
BATCH = 1000
HNSW = {"space": "cosine", "ef_construction": 200, "ef_search": 400}
# Two threads that import these libraries at once can see one half made.
LOADING = threading.Lock()


class Collection:
    """Hold `lock` to use it."""

    def __init__(self, index: Path, name: str) -> None:
        self.index, self.name = index, name
        self.folder = index.parent / f"chroma-{name}"
        self.lock = threading.Lock()
        self.used = time.monotonic()
        self.retired = False
        self._resources = ExitStack()
        self._chroma: Any = None
        self._held: set[int] = set()
        self._stamp = (0, 0)

    def catch_up(self, store: Store) -> None:
        """Make it hold the store's vectors, and no others."""
        if (stamp := store.vectors_stamp()) == self._stamp:
            return
        self._open()
        import numpy as np

        wanted = store.vector_ids()
        for batch in _batches(self._held - wanted):
            self._chroma.delete(ids=list(map(str, batch)))
            self._held.difference_update(batch)
        for batch in _batches(wanted - self._held):
            if rows := store.vectors(batch):
                vectors = np.stack([np.frombuffer(vector, "<f4") for _, vector in rows])
                self._chroma.upsert(ids=[str(number) for number, _ in rows], embeddings=vectors)
                self._held.update(number for number, _ in rows)
        self._stamp, self.used = stamp, time.monotonic()

    def nearest(self, vector: Any, count: int) -> list[int]:
        if not self._held:
            return []
        found = self._chroma.query(query_embeddings=[vector], n_results=count, include=[])
        return list(map(int, found["ids"][0]))

    def close(self) -> None:
        self._chroma, self._held, self._stamp = None, set(), (0, 0)
        self._resources.close()

    def _open(self) -> None:
        if self._chroma is not None:
            return
        with LOADING:
            import chromadb
            from chromadb.config import Settings

        self._claim()
        for other in set(self.index.parent.glob("chroma-*")) - {self.folder}:
            remove_tree(other)  # Damaged, or of an earlier model.
        client: Any = chromadb.PersistentClient(self.folder, Settings(anonymized_telemetry=False))
        self._resources.callback(client.close)
        chroma = client.get_or_create_collection(
            "passages", embedding_function=None, configuration={"hnsw": HNSW}
        )
        for offset in range(0, chroma.count(), 10 * BATCH):
            self._held.update(
                map(int, chroma.get(include=[], limit=10 * BATCH, offset=offset)["ids"])
            )
        self._chroma = chroma

    def _claim(self) -> None:
        claim = self._resources.enter_context((self.index.parent / "chroma.lock").open("a"))
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise Unavailable(
                "Another labrack process has this session's vectors open.",
                f"It lets go of them after {IDLE_SECONDS} s without a search.",
            ) from None


class Neighbours:
    """One for the server. Nothing is imported or loaded until a session has vectors."""

    def __init__(self, settings: Documents) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._model: Model | None = None
        self._collections: dict[str, Collection] = {}

    def search(self, store: Store, query: str, count: int) -> list[tuple[int, int]]:
        """The passages and offsets of the nearest vectors, nearest first."""
        with LOADING:
            self._model = self._model or Model(self._settings, threads=1, download=False)
        vector = self._model.query(query)
        try:
            return self._nearest(store, vector, count)
        except Unavailable:
            raise
        except Exception:  # On a damaged file Chroma raises even AttributeError.
            log.exception("Rebuilding a damaged Chroma collection")
            with self._using(store) as collection:
                self._retire(collection)
                # Chroma remembers a path that failed, so the new copy gets another.
                store.set_fact("collection", secrets.token_hex(8))
            return self._nearest(store, vector, count)

    def follow(self, store: Store) -> None:
        """Copy a job's vectors as they come, so that the first search need not."""
        self._collection(store)

    def tend(self) -> None:
        """Catch up with running jobs, and close what is idle or deleted."""
        with self._lock:
            latest_first = sorted(self._collections.values(), key=lambda c: c.used, reverse=True)
        for rank, collection in enumerate(latest_first):
            if collection.lock.acquire(blocking=False):
                try:
                    idle = time.monotonic() - collection.used > IDLE_SECONDS
                    if idle or rank >= MAX_OPEN or not self._keep_up(collection):
                        self._retire(collection)
                finally:
                    collection.lock.release()

    def close(self) -> None:
        for collection in list(self._collections.values()):
            with collection.lock:
                self._retire(collection)

    def _nearest(self, store: Store, vector: Any, count: int) -> list[tuple[int, int]]:
        with self._using(store) as collection:
            collection.catch_up(store)
            return store.windows(collection.nearest(vector, count))

    def _keep_up(self, collection: Collection) -> bool:
        try:
            with open_store(collection.index) as store:
                if is_current := store.fact("collection") == collection.name:
                    collection.catch_up(store)
                return is_current
        except (Conflict, Unavailable):
            return False
        except Exception:
            log.exception("Copying vectors to Chroma failed; the next search tries again")
            return False

    def _retire(self, collection: Collection) -> None:
        collection.close()
        collection.retired = True
        with self._lock:
            self._collections.pop(collection.name, None)
        if not collection.index.exists():
            # Chroma makes its folders again if it writes while its session is being deleted.
            remove_tree(collection.folder)

    def _collection(self, store: Store) -> Collection:
        name = store.fact("collection")
        with self._lock:
            collection = self._collections.setdefault(name, Collection(store.file, name))
            collection.used = time.monotonic()
        return collection

    @contextmanager
    def _using(self, store: Store) -> Iterator[Collection]:
        while True:
            collection = self._collection(store)
            with collection.lock:
                if not collection.retired:
                    yield collection
                    return


def _batches(ids: set[int]) -> Iterator[list[int]]:
    ordered = sorted(ids)
    return (ordered[at : at + BATCH] for at in range(0, len(ordered), BATCH))
