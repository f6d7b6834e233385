"""Recognising a sandbox's limit in the error of a program that has met it."""

import re
from typing import NamedTuple

from labrack_shared.formatting import format_bytes
from labrack_shared.settings import Sandbox

OUT_OF_MEMORY = (
    r"(?m)^\S*MemoryError|[Cc]annot allocate|memory exhausted|bad_alloc|OutOfMemoryError"
)
OUT_OF_PROCESSES = r"Resource temporarily unavailable|can't start new thread|unable to fork"


class Limit(NamedTuple):
    sentence: str
    remedy: str

    @property
    def next_step(self) -> str:
        return f"{self.remedy}, or ask the administrator to raise the limit."


def limit_in(problem: str, limits: Sandbox) -> Limit | None:
    sizes = (limits.max_memory, limits.max_file_size, limits.max_tmp)
    memory, file_size, tmp = map(format_bytes, sizes)
    for pattern, limit, remedy in (
        (OUT_OF_MEMORY, f"memory limit is {memory}", "Delete large variables"),
        (OUT_OF_PROCESSES, f"limit is {limits.max_processes} processes and threads", "Start fewer"),
        ("File too large|File size limit", f"file size limit is {file_size}", "Split the file"),
        ("No space left", f"/tmp holds {tmp}", "Write in the session's folder"),
    ):
        if re.search(pattern, problem):
            return Limit(f"The sandbox's {limit}.", remedy)
    return None
