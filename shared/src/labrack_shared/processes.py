"""Running a program while keeping an eye on it."""

import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psutil

from labrack_shared.capacity.monitor import process_monitor
from labrack_shared.capacity.work import demote
from labrack_shared.monitoring.logs import current_caller


def run_watched(
    command: Sequence[str],
    check: Callable[[], object],
    *,
    every: float = 0.1,
    stop_seconds: float = 0,
    **options: Any,
) -> int:
    """Run a program to its end, at the priority of users' work, and return its exit status.

    Args:
        check: Called `every` so many seconds, and once at the end. If it raises, as
            `call.raise_if_cancelled` does, the program is stopped with all that it started.
        stop_seconds: How long the program then has between SIGTERM and SIGKILL.
        options: For `subprocess.Popen`. Send output to files: nothing reads a pipe.
    """
    with subprocess.Popen(command, **{"stdin": subprocess.DEVNULL, **options}) as process:
        try:
            if process_monitor() and (caller := current_caller.get()):
                demote(process.pid, caller.user_id)
            while process.returncode is None:
                _wait(process, every)
                check()
        finally:
            if stop_seconds:
                process.terminate()
                _wait(process, stop_seconds)
            if process.poll() is None:
                kill_descendants(process.pid)
                process.kill()
    return process.returncode


def kill_descendants(pid: int) -> None:
    """Also those that have left its process group."""
    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()


def _wait(process: subprocess.Popen[bytes], seconds: float) -> None:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
