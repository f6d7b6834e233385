"""The folders, the time and the programs of one install."""

import fcntl
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from labrack_shared import (
    Call,
    Conflict,
    DataFolder,
    TimedOut,
    child_environment,
    disk_usage,
    locked,
    remove_tree,
    run_watched,
)

MEASURE_SECONDS = 600


@dataclass
class Work:
    call: Call
    cache: Path
    """The lab's downloads. Layers are hard links to its files, which no box can write to."""
    folder: Path
    """Outside the session, so that an install which is too large never counts toward a quota."""
    deadline: float
    notes: list[str] = field(default_factory=list)

    def new_layer(self, source: str) -> Path:
        return self.folder / f"{source}-{secrets.token_hex(4)}"

    def check(self) -> None:
        self.call.raise_if_cancelled()
        if time.monotonic() > self.deadline:
            seconds = self.call.settings.packages.timeout_seconds
            raise TimedOut(
                f"The install was stopped at its time limit of {seconds:g} s.",
                "Try again: what was downloaded is kept.",
            )

    def run(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None = None, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        """One of labrack's own programs, never a package's."""
        with (
            tempfile.TemporaryFile("w+") as given,
            tempfile.TemporaryFile("w+", errors="replace") as stdout,
            tempfile.TemporaryFile("w+", errors="replace") as stderr,
        ):
            given.write(stdin)
            given.seek(0)
            status = run_watched(
                list(map(str, command)),
                self.check,
                env={**child_environment(), **(env or {})},
                cwd=self.folder,
                umask=0o022,  # A box may run as another user.
                stdin=given,
                stdout=stdout,
                stderr=stderr,
            )
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(command, status, stdout.read(), stderr.read())


@contextmanager
def new_work(call: Call) -> Iterator[Work]:
    root = DataFolder(call.settings.data_dir.resolve()).server_folder("packages")
    _tidy_up(root, call.settings.packages.max_cache)
    with (root / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        cache, folder = root / "cache", root / "work" / secrets.token_hex(8)
        cache.mkdir(exist_ok=True)
        folder.mkdir(parents=True)
        try:
            yield Work(
                call, cache, folder, time.monotonic() + call.settings.packages.timeout_seconds
            )
        finally:
            remove_tree(folder)


def _tidy_up(root: Path, max_cache: int) -> None:
    """While no install runs: remove what killed ones have left, and a cache past its limit."""
    measured = root / "measured"
    with suppress(Conflict), locked(root / "lock", busy=Conflict("An install is running.")):
        remove_tree(root / "work")
        if not measured.exists() or measured.stat().st_mtime < time.time() - MEASURE_SECONDS:
            measured.touch()
            if disk_usage([root / "cache"]) > max_cache:
                (root / "work").mkdir()
                remove_tree((root / "cache").rename(root / "work" / "cache"))
