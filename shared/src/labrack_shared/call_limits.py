"""How many calls of a kind run at once in a server. The others wait, and hold no thread."""

import math
import os
from dataclasses import dataclass

from labrack_shared.queues import FairQueue

CALLS_OF_A_TOOL = 4
WORKERS_PER_USER = 2
WORKERS = max(8, 2 * (os.cpu_count() or 1))


@dataclass(frozen=True)
class CallLimit:
    """Tools that are given the same one share its places, which users get in turn."""

    kind: str
    """Completes "calls ...", as in "that read tables"."""
    per_user: int
    overall: float = math.inf

    @classmethod
    def of_tool(cls, name: str) -> "CallLimit":
        return cls(f"of {name}", CALLS_OF_A_TOOL)

    @classmethod
    def of_workers(cls, kind: str) -> "CallLimit":
        """For calls that start a `Worker`, which may take much memory."""
        return cls(kind, WORKERS_PER_USER, WORKERS)


class CallQueues(dict[CallLimit, FairQueue]):
    """One server's."""

    def __missing__(self, limit: CallLimit) -> FairQueue:
        return self.setdefault(limit, FairQueue(limit.overall, per_user=limit.per_user))


READS_TABLES = CallLimit.of_workers("that read tables")
