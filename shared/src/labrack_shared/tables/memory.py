"""Holding a wide query to the memory that it uses, and not to what it only reserves.

Each step of a query reserves 2,048 rows of every column: 330 MB for 20,000 columns, of which a
table of 200 rows touches a quarter. A worker's RLIMIT_DATA counts it all.
"""

import os
import resource
import threading
import time

POLL_SECONDS = 0.02
MOST_RESERVED = 4
"""Times the memory. It bounds what a query can take between two looks."""


def limit_resident_memory(memory: int) -> None:
    """Let a worker reserve several times `memory`, and end it once it holds more than that.

    It lasts as long as the worker, whose allocator keeps what a query has reserved.
    """
    usual, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if usual != memory:  # It is no worker, or is watched already.
        return
    import psutil

    process = psutil.Process()

    def watch() -> None:
        try:
            while process.memory_info().rss <= memory:
                time.sleep(POLL_SECONDS)
        finally:  # A look that fails must not leave the worker unwatched.
            os.abort()  # As native code does when it is refused memory.

    threading.Thread(target=watch, daemon=True).start()
    most = MOST_RESERVED * memory
    most = most if hard == resource.RLIM_INFINITY else min(most, hard)
    resource.setrlimit(resource.RLIMIT_DATA, (most, hard))
