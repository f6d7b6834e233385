"""Opening the socket that a process serves on, and readying the process for many users."""

import gc
import os
import resource
import socket
import sys
from contextlib import suppress

from labrack_shared.errors import ConfigError

SWITCH_SECONDS = 0.00005
YOUNG_OBJECTS = 20_000
"""Between collections. With the default of 700, most scan what calls under way still use."""
OPEN_FILES = 10_240 if sys.platform == "darwin" else 65_536
"""macOS has no hard limit, but may refuse more."""


def prepare_to_serve() -> None:
    """Call it when the imports are done."""
    gc.freeze()  # Otherwise a call that makes many objects waits while all the imports are scanned.
    gc.set_threshold(YOUNG_OBJECTS, 1, 1)  # Or what outlived one collection would stay for hours.
    # After each system call, a small call waits this long for a busy thread. The default is 5 ms.
    sys.setswitchinterval(SWITCH_SECONDS)
    allow_open_files()


def allow_open_files() -> None:
    """Each call and each interpreter holds several, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {reason}.", "Choose another with --host or --port."
        ) from None
    # Accepted connections inherit this. Without it, every reply waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
