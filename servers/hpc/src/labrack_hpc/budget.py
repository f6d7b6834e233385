"""The size and time that work on one repository may take."""

import threading
import time
from dataclasses import dataclass, field

from labrack_hpc.settings import Repositories
from labrack_shared import Cancelled, LimitExceeded, TimedOut, format_bytes


@dataclass(frozen=True)
class RepositoryBudget:
    limits: Repositories
    cancelled: threading.Event = field(default_factory=threading.Event)
    began: float = field(default_factory=time.monotonic)

    def check(self, *, size: int = 0, files: int = 0) -> None:
        limits = self.limits
        advice = "Give a part of it, or ask the administrator to raise the limit."
        if self.cancelled.is_set():
            raise Cancelled("The call was cancelled.")
        if time.monotonic() - self.began > limits.timeout_seconds:
            raise TimedOut(f"The repository took over {limits.timeout_seconds:g} s.", advice)
        if size > limits.max_size:
            raise LimitExceeded(f"The repository is over {format_bytes(limits.max_size)}.", advice)
        if files > limits.max_files:
            raise LimitExceeded(f"The repository has over {limits.max_files} files.", advice)
