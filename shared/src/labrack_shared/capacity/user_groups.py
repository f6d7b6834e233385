"""A CPU cgroup for each user, below the one that labrack was started in.

In version 2 they are threaded cgroups. Only those may have a parent with processes in it, so the
gateway and the servers stay where the service manager put them.
"""

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from labrack_shared.capacity.cgroups import PROC, Cgroup, own_cgroup, words_in

NAME = "labrack-users"
NEW_SECONDS = 5
"""For so long after another process has prepared a group, it may be about to use it."""


class UserGroups:
    def __init__(self, own: Cgroup) -> None:
        self.version = own.version
        self._is_inside = own.folder.parent.name == NAME
        self._folder = own.folder.parent if self._is_inside else own.folder / NAME
        self._prepared: dict[str, int] = {}

    def are_allowed(self) -> bool:
        base = self._folder.parent
        if not all(os.access(path, os.W_OK) for path in (base, base / "cgroup.procs")):
            return False
        # Only the topmost has no type, and a controller enabled there would reach every program.
        if self.version == 2 and not (
            "cpu" in words_in(base / "cgroup.controllers") and words_in(base / "cgroup.type")
        ):
            return False
        try:
            self._prepare_parent()
        except OSError:
            return False
        finally:
            self.tidy_up()
        return True

    def add(self, user: str, pid: int) -> None:
        for _ in range(3):
            with suppress(FileNotFoundError):  # Another process has just tidied up.
                self._prepare_parent()
                self._make(group := self._folder / user)
                self._prepared[user] = now = time.time_ns()
                os.utime(group, ns=(now, now))
                (group / "cgroup.procs").write_text(str(pid))
                return

    def tidy_up(self) -> None:
        """The kernel refuses to remove a group that is in use."""
        with suppress(OSError):
            for group in filter(Path.is_dir, list(self._folder.iterdir())):
                with suppress(OSError):
                    status = group.stat()
                    is_ours = status.st_mtime_ns == self._prepared.get(group.name)
                    if is_ours or time.time() - status.st_mtime > NEW_SECONDS:
                        group.rmdir()
            self._folder.rmdir()
            base = self._folder.parent
            if self.version == 2 and not any(map(Path.is_dir, base.iterdir())):
                (base / "cgroup.subtree_control").write_text("-cpu")

    def leave(self) -> None:
        """For a job that is ending, since no server may be left to remove its group."""
        if self._is_inside:
            with suppress(OSError):
                (self._folder.parent / "cgroup.procs").write_text(str(os.getpid()))

    def _prepare_parent(self) -> None:
        """It keeps the weight of one thread, so on each core a server's thread has more."""
        if self.version == 2:
            _enable_cpu(self._folder.parent)
        self._make(self._folder)
        if self.version == 2:
            _enable_cpu(self._folder)

    def _make(self, group: Path) -> None:
        with suppress(FileExistsError):
            group.mkdir()
        if self.version == 2:
            (group / "cgroup.type").write_text("threaded")


def _enable_cpu(group: Path) -> None:
    if "cpu" not in words_in(control := group / "cgroup.subtree_control"):
        control.write_text("+cpu")


@cache
def user_groups(proc: Path = PROC) -> UserGroups | None:
    """None where labrack may not have them."""
    own = own_cgroup("cpu", proc)
    return groups if own and (groups := UserGroups(own)).are_allowed() else None
