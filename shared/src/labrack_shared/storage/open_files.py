"""Whether any process has a file open for writing, as the kernel's file leases tell."""

import fcntl
import signal
import sys
import tempfile
from functools import cache
from pathlib import Path


def is_being_written(descriptor: int) -> bool:
    """For a file opened read-only. Also true where there is no telling, as on NFS."""
    if sys.platform != "linux":
        return True
    try:
        # A writer that comes just now signals the lease's holder, by default with a fatal SIGIO.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return True
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


@cache
def shows_writers(folder: Path) -> bool:
    """Whether `is_being_written` can tell, on the file system of this folder."""
    with tempfile.TemporaryDirectory(dir=folder) as private:
        (unused := Path(private, "unused")).touch(0o600)
        with unused.open("rb") as file:
            return not is_being_written(file.fileno())
