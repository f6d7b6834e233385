"""Holding a wide query to the memory that it uses, and not to what it only reserves.

Each step of a query reserves 2,048 rows of every column: 330 MB for 20,000 columns, of which a
table of 200 rows touches a quarter. A worker's RLIMIT_DATA counts it all.
"""

import os
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager

POLL_SECONDS = 0.02
MOST_RESERVED = 4
"""Times the memory. It bounds what a query can take between two looks."""


@contextmanager
def resident_limit(memory: int) -> Iterator[None]:
    """Let a worker reserve several times `memory`, and end it once it holds more than `memory`."""
    usual, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if usual != memory:  # It is no worker.
        yield
        return
    import psutil

    process, done = psutil.Process(), threading.Event()

    def watch() -> None:
        while not done.wait(POLL_SECONDS):
            if process.memory_info().rss > memory:
                os.abort()  # As native code does when it is refused memory.

    threading.Thread(target=watch, daemon=True).start()
    most = MOST_RESERVED * memory
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (most, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (usual, hard))
        done.set()
