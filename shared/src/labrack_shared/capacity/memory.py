"""How much memory users' work may take, and whose work gives way when it takes more."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from labrack_shared.capacity.cgroups import PROC, own_cgroup, words_in
from labrack_shared.capacity.reports import Demand
from labrack_shared.errors import LimitExceeded
from labrack_shared.formatting import format_bytes

SPARE_SHARE, LEAST_SPARE, MOST_SPARE = 0.1, 200 * 10**6, 4 * 10**9
"""Kept available, for labrack itself and for what code takes before it is next measured."""
LEAST_SHARE = 0.1
"""Users keep this much when other programs fill the machine, as ending it would free little."""
LIMIT_FILES = {1: ("memory.limit_in_bytes",), 2: ("memory.max", "memory.high")}
USAGE_FILE = {1: "memory.usage_in_bytes", 2: "memory.current"}
CACHE_ROWS = {1: ("total_active_file", "total_inactive_file"), 2: ("active_file", "inactive_file")}


class Memory:
    """That of the machine, within the limits of the cgroups that this process is in."""

    def __init__(self, most: int | None, proc: Path = PROC) -> None:
        self._most = most or math.inf
        self._cgroup = own_cgroup("memory", proc)
        limited = self._limits(psutil.virtual_memory().total)
        self.scope = next((str(folder) for folder, _, _ in limited), "")
        """Processes with the same scope draw on the same memory."""

    def room(self, held: int) -> int:
        """For all users' work, given what it holds now."""
        machine = psutil.virtual_memory()
        bounds = [(machine.total, machine.available)]
        bounds += [(limit, available) for _, limit, available in self._limits(machine.total)]
        rooms = (
            max(LEAST_SHARE * total, min(total, held + available) - _spare(total))
            for total, available in bounds
        )
        return int(min(self._most, *rooms))

    def _limits(self, below: int) -> Iterator[tuple[Path, int, int]]:
        """Each cgroup that has a limit, with that and with what is available under it."""
        if not self._cgroup:
            return
        version = self._cgroup.version
        for folder in self._cgroup.with_ancestors():
            words = (word for name in LIMIT_FILES[version] for word in words_in(folder / name))
            if (limit := min(map(int, filter(str.isdigit, words)), default=below)) < below:
                with suppress(OSError):
                    used = int((folder / USAGE_FILE[version]).read_text())
                    rows = map(str.split, (folder / "memory.stat").read_text().splitlines())
                    cache = sum(int(row[1]) for row in rows if row[0] in CACHE_ROWS[version])
                    yield folder, limit, limit - used + cache


def _spare(total: int) -> float:
    return min(max(SPARE_SHARE * total, LEAST_SPARE), MOST_SPARE)


def giving_way(demands: Sequence[Demand], room: int) -> dict[str, LimitExceeded]:
    """The work that must end for the rest to fit, by its id, with what its user is told.

    Shares are equal. So while the rest does not fit, the user who holds most is over their share.
    """
    staying = [demand for demand in demands if demand.state != "ending"]
    held = Counter[str]()
    for demand in staying:
        held[demand.user] += demand.memory
    if (excess := held.total() - room) <= 0:
        return {}
    left, chosen = held.copy(), []
    staying.sort(key=_order)
    while excess > 0:
        staying.remove(demand := max(staying, key=lambda demand: left[demand.user]))
        chosen.append(demand)
        left[demand.user] -= demand.memory
        excess -= demand.memory
    ending = {}
    for demand in reversed(chosen):
        if excess + demand.memory <= 0:  # Something larger has to go, and that is enough.
            excess += demand.memory
        else:
            ending[demand.id] = _reason(held[demand.user], room, len(held))
    return ending


def _order(demand: Demand) -> tuple[int, float, str]:
    """The longest idle first, then what has yet to start, then the largest that is running."""
    rank = ("idle", "starting", "running").index(demand.state)
    return rank, demand.used_at if demand.state == "idle" else -demand.memory, demand.id


def _reason(held: int, room: int, users: int) -> LimitExceeded:
    return LimitExceeded(
        "The server's memory is full, and you were furthest over your share: your interpreters, "
        f"jobs and queries held {format_bytes(held)}, and your share is "
        f"{format_bytes(room // users)}.",
        "Work on less data at a time, or free memory with sandbox_reset or job_cancel.",
    )
