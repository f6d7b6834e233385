"""Recognising a sandbox's limit in the error, or the end, of a program that has met it."""

import re
import signal
from typing import NamedTuple

from labrack_shared import errors
from labrack_shared.boxes import messages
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


def error_for(ended: messages.Ended, limits: Sandbox) -> errors.LabrackError:
    if ended.reason == "memory" or ended.status == -signal.SIGKILL:
        cause = f"passed the memory limit of {format_bytes(limits.max_memory)}"
        if ended.reason != "memory":
            cause = f"was killed: most likely the machine ran out of memory, or it {cause}"
        return errors.LimitExceeded(
            f"The code {cause}.",
            "Work on less data at a time, or with fewer processes.",
        )
    if ended.status == -signal.SIGXFSZ:
        return errors.LimitExceeded(
            f"The code passed the file size limit of {format_bytes(limits.max_file_size)}.",
            "Split the file, or ask the administrator to raise the limit.",
        )
    if ended.reason == "channel":
        return errors.ExecutionFailed("The code closed or wrote to the interpreter's own channel.")
    if ended.status < 0 and -ended.status in signal.valid_signals():
        cause = str(signal.strsignal(-ended.status))
        return errors.ExecutionFailed(f"The interpreter crashed: {cause}.")
    return errors.ExecutionFailed(f"The interpreter exited with status {ended.status}.")
