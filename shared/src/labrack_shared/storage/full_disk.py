"""Carrying on while the data disk is full, and saying that it is."""

import errno
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from labrack_shared.errors import ExecutionFailed, LabrackError, QuotaExceeded, disk_is_full

FULL_BELOW_BYTES = 10**6
RETRY_SECONDS = 0.5
# As the C library, SQLite and DuckDB put it.
NO_ROOM = re.compile("no space left|disk is full|disk quota exceeded", re.IGNORECASE)


@contextmanager
def unless_full() -> Iterator[None]:
    """For a write that can be left out, or tried again later."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise


def blame_disk(error: LabrackError, data_dir: Path) -> LabrackError:
    """Say that the disk is full, where a library or a user's code reported that in its own way."""
    if isinstance(error, QuotaExceeded):  # Our own refusal, which says what to do instead.
        return error
    is_likely = error.code == LabrackError.code or NO_ROOM.search(error.message)
    if not (is_likely or isinstance(error, ExecutionFailed)) or not is_full(data_dir):
        return error
    full = disk_is_full(error.details)
    if is_likely:
        return full
    # A program may have had no room to write its error. Or the fault is in the user's code.
    message = f"{error.message} {full.message} That may be the cause."
    return ExecutionFailed(message, full.next_step, details=error.details)


def is_full(data_dir: Path) -> bool:
    with suppress(OSError):
        return shutil.disk_usage(data_dir).free < FULL_BELOW_BYTES
    return False
