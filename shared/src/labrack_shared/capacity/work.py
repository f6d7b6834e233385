"""One interpreter, job or worker, and how its first process is put below labrack's own."""

import os
import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from labrack_shared.capacity.reports import State
from labrack_shared.capacity.user_groups import user_groups
from labrack_shared.errors import LabrackError

NICE = 10
"""Of users' work. labrack's own processes get nine times its CPU."""
OOM_SCORE = 1000
"""When the machine has no memory left, the kernel kills the largest process that has this."""


@dataclass(eq=False)
class Work:
    user: str
    pid: int | None = None
    """Its first process, which leads a session of its own."""
    state: State = "running"
    memory: int = 0
    is_box: bool = False
    """A box reports its `memory`, and whether it `is_busy`. Other work is measured."""
    is_busy: bool = True
    measure: Callable[[], object] = lambda: None
    """Asks a box for its `memory` as it is now."""
    note_change: Callable[[], object] = lambda: None
    """For a box to call when its figures have changed."""
    set_weight: Callable[[float], None] | None = None
    """For a container: sets its part of a user's share of the CPU."""
    ready_at: float = 0
    """By `since_boot`. The processes that it had by then live as long as it does."""
    used_at: float = field(default_factory=time.time)
    must_end: Future[LabrackError] = field(default_factory=Future)
    """Is given the reason, in any thread, when it has to make room."""
    id: str = field(default_factory=lambda: secrets.token_hex(6))


def demote(pid: int, user: str | None, nice: int = NICE) -> None:
    """For a child that has started no other yet, since only later ones inherit this."""
    with suppress(OSError):
        Path(f"/proc/{pid}/oom_score_adj").write_text(str(OOM_SCORE))
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, max(nice, os.getpriority(os.PRIO_PROCESS, pid)))
    with suppress(OSError):
        if user and (groups := user_groups()):
            groups.add(user, pid)
