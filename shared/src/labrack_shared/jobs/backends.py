"""Where a job runs: in a process of its own on this machine, or still inside its server."""

import fcntl
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, Protocol, runtime_checkable

import psutil

from labrack_shared.capacity.monitor import process_monitor
from labrack_shared.capacity.process_trees import pid_space
from labrack_shared.capacity.work import demote
from labrack_shared.errors import LabrackError
from labrack_shared.processes import kill_descendants
from labrack_shared.workspace.jobs import Job

# The boot time that the system reports moves when its clock is set.
BOOT_TIME_SLACK = 30
LOCAL_VARIABLE = "JOB_SHARES_MACHINE"
"""Tells a job that it runs beside labrack, and not on a node where a cluster keeps its limits."""


class JobBackend(Protocol):
    """A backend keeps no state but the handle, so a restarted server picks its jobs up again."""

    def start(self, job: Job, command: Sequence[str], env: Mapping[str, str]) -> dict[str, Any]:
        """Run `command` with its output appended to `job.log_file`, and return `job.handle`."""

    def alive(self, job: Job) -> bool:
        """Whether it is waiting or running. Asked often. Raises `Unavailable` if it cannot tell."""

    def terminate(self, job: Job) -> None:
        """Ask it to stop, with SIGTERM."""

    def kill(self, job: Job) -> None:
        """End whatever is left of it. Also called once after it has ended by itself."""


@runtime_checkable
class ExplainsEnds(Protocol):
    """A `JobBackend` that may end a job by itself, as a cluster does at a time limit."""

    def end_reason(self, job: Job) -> LabrackError | None:
        """Why it ended without an outcome, if that is known."""


class LockingBackend:
    """Its jobs hold a lock while they live. Unlike a pid, that never comes to mean another."""

    def alive(self, job: Job) -> bool:
        try:
            with job.alive_file.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False


class LocalBackend(LockingBackend):
    """A process group on this machine."""

    def start(self, job: Job, command: Sequence[str], env: Mapping[str, str]) -> dict[str, Any]:
        append = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        with _lock(job) as lock, open(os.open(job.log_file, append, 0o600), "ab") as log:
            env = {**env, LOCAL_VARIABLE: "1"}
            # Not posix_spawn, which cannot start a session in a Python built for an old glibc,
            # as conda's is.
            process = subprocess.Popen(
                command, stdin=lock, stdout=log, stderr=log, env=env, start_new_session=True
            )
        # `kill` reaps it, so that its pid stays its own until then. This keeps Popen from doing so.
        pid, process.returncode = process.pid, 0
        demote(pid, job.spec.caller.user_id if process_monitor() else None)
        folder = str(job.folder.resolve())
        return {"pid": pid, "pid_space": pid_space(), "boot": psutil.boot_time(), "folder": folder}

    def terminate(self, job: Job) -> None:
        if _is_here(job.handle):
            _signal_group(job.handle["pid"], signal.SIGTERM)

    def kill(self, job: Job) -> None:
        handle = job.handle
        if not _is_here(handle):
            return
        pid = handle["pid"]
        if self.alive(job):
            kill_descendants(pid)
        elif handle.get("folder") != str(job.folder.resolve()):
            return  # A backup restored beside its original: the pid is that of the original's job.
        elif abs(handle["boot"] - psutil.boot_time()) > BOOT_TIME_SLACK or _is_another(pid, job):
            return
        _signal_group(pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)


class ServerBackend(LockingBackend):
    """A slow call that goes on inside its server, and ends with it."""

    def __init__(self) -> None:
        self._locks: dict[str, IO[bytes]] = {}
        self.cancels: dict[str, Callable[[], object]] = {}
        """What stops each call, by its job's id."""

    def start(self, job: Job, command: Sequence[str], env: Mapping[str, str]) -> dict[str, Any]:
        """The server runs the call, so there is only the lock to take."""
        self._locks[job.id] = _lock(job)
        return {}

    def release(self, job: Job) -> None:
        self.cancels.pop(job.id, None)
        if lock := self._locks.pop(job.id, None):
            lock.close()

    def terminate(self, job: Job) -> None:
        # Of several replicas of a server, only the one that runs the call finds it.
        if cancel := self.cancels.get(job.id):
            cancel()

    def kill(self, job: Job) -> None:
        """A thread cannot be killed. The job ends when the call does."""


def _lock(job: Job) -> IO[bytes]:
    """The job is alive while this file is open. A crash leaves the file but frees the lock."""
    lock = job.alive_file.open("a+b")
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def _is_here(handle: Mapping[str, Any]) -> bool:
    """On another host or in another container, its pid is that of some other process."""
    here = pid_space()
    return "pid" in handle and handle.get("pid_space", here) == here


def _is_another(pid: int, job: Job) -> bool:
    """Whether the pid of an ended job has gone to a later process."""
    with suppress(psutil.Error):
        return bool(psutil.Process(pid).create_time() > job.handle["started"] + BOOT_TIME_SLACK)
    return False


def _signal_group(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)
