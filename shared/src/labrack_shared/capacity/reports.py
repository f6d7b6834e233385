"""What each process of labrack's on this machine runs for users, in a file that the others read."""

import hashlib
import os
import secrets
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from labrack_shared.capacity.process_trees import pid_space, task_at
from labrack_shared.errors import Unavailable
from labrack_shared.storage.records import read_record, write_record
from labrack_shared.workspace.layout import names_in

State = Literal["idle", "starting", "running", "ending"]
ABANDONED_SECONDS = 24 * 3600


class Demand(NamedTuple):
    """Of one interpreter, job or worker."""

    id: str
    user: str
    state: State
    memory: int
    used_at: float = 0
    """When it last had a call."""
    threads: int = 0
    """How many want a core. Like the next two, 0 where a cgroup shares the CPU."""
    units: int = 0
    """What the kernel weighs those threads as: autogroups, containers, or each by itself."""
    weight: float = 0
    """Of those units, in users' shares."""


class Report(NamedTuple):
    """What one process has written."""

    memory_scope: str
    cpu_sharing: str
    demands: list[Demand]


class Reports:
    """Its files are `{machine}.{pid}.{token}`. Each process writes only its own."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._machine = folder, _machine(folder)
        self._name = f"{self._machine}.{os.getpid()}.{secrets.token_hex(4)}"
        self._began = _started_at(os.getpid())
        self._written: Report | None = None
        self._read: dict[str, tuple[object, float, Report]] = {}

    def write(self, report: Report) -> None:
        file = self._folder / self._name
        if report == self._written and file.exists():
            return
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            write_record(file, {"began": self._began, **report._asdict()}, sync=False)
            self._written = report
        except OSError:  # As on a full disk. To the others, no figures are better than old ones.
            self.remove()

    def remove(self) -> None:
        with suppress(OSError):
            (self._folder / self._name).unlink()

    def others(self) -> list[Report]:
        """Those of the living processes. What a killed one has left is removed."""
        known, self._read = self._read, {}
        with suppress(OSError):
            for name in {*names_in(self._folder)} - {self._name}:
                with suppress(OSError, ValueError, TypeError, KeyError, Unavailable):
                    self._take_in(self._folder / name, known.get(name))
        return [report for _, _, report in self._read.values()]

    def _take_in(self, file: Path, known: tuple[object, float, Report] | None) -> None:
        machine, pid, _ = file.name.split(".")
        status = file.stat()
        if machine != self._machine:
            if time.time() - status.st_mtime > ABANDONED_SECONDS:
                file.unlink()  # If its process lives, that writes it again.
            return
        version = status.st_ino, status.st_mtime_ns
        if not known or known[0] != version:
            record = read_record(file) or {}
            demands = [Demand(*fields) for fields in record["demands"]]
            report = Report(record["memory_scope"], record["cpu_sharing"], demands)
            known = version, record["began"], report
        if _started_at(int(pid)) == known[1]:
            self._read[file.name] = known
        else:
            file.unlink()


def _machine(folder: Path) -> str:
    """A copy of the data folder has other work, so it counts as another machine."""
    parts = pid_space() or socket.gethostname(), os.path.realpath(folder)
    return hashlib.sha256(os.fsencode(" ".join(parts))).hexdigest()[:16]


def _started_at(pid: int) -> float | None:
    """None if it has ended. On Linux psutil's figure moves when the clock is set."""
    if psutil.LINUX:
        task = task_at(f"/proc/{pid}")
        return task.started if task and task.state != "Z" else None
    with suppress(psutil.Error):
        return float(psutil.Process(pid).create_time())
    return None
