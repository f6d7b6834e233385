"""Whether any process has a file open for writing, as the kernel's file leases tell."""

import fcntl
import signal
import sys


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
