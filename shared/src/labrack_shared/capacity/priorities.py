"""Sharing the CPU by user without cgroups of labrack's own.

The kernel divides the CPU among *units*, by their weights. A unit is a thread; or a session, where
autogroups are on; or a container. So each user's share is divided among their busy units.

A user may still have more than a share: an ordinary user can set only ten autogroups a second, and
can never raise a thread's priority again, so an interpreter's own threads are left alone. While
others want the CPU, such a user is kept to their part of the cores, which can be undone.
"""

import math
import os
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from labrack_shared.capacity.cgroups import PROC, own_cgroup, words_in
from labrack_shared.capacity.process_trees import Task, read, threads_of
from labrack_shared.capacity.reports import Demand
from labrack_shared.capacity.work import NICE, Work

NICE_STEP = 1.25
"""Each level of niceness divides a weight by this."""
LOWEST = 19
GROUP_NICE = 3
"""Of an autogroup that has all of its user's share: half the weight of a server's."""
MOST_SHARES = 2.01
RECENT_SECONDS = 5
"""For so long after a call, its user is taken to want a core."""


@dataclass
class Unit:
    id: int
    task: int
    """A thread or process by which to set it."""
    nice: int
    is_settable: bool = True


class Priorities:
    def __init__(self) -> None:
        self._cgroup = own_cgroup("cpu")
        self._by_session = False
        self._units: dict[Work, list[Unit]] = {}
        self._steady: set[int] = set()
        """The units that were busy at the last two samples."""
        self._lowered: dict[int, int] = {}
        """A process of each autogroup that has been changed."""
        self._pending: list[tuple[int, int, int]] = []
        self._container_weights: dict[Work, float] = {}
        self.confined: set[Work] = set()

    @property
    def has_autogroups(self) -> bool:
        """They apply only to processes in the machine's topmost CPU cgroup."""
        if words_in(PROC / "sys/kernel/sched_autogroup_enabled") != ["1"]:
            return False
        if not self._cgroup:
            return True
        folder, mount, version = self._cgroup
        if version == 1:
            return (folder / "release_agent").exists()
        if (mount / "cgroup.type").exists():
            return False  # A container's, whose parents cannot be seen.
        return folder == mount or "cpu" not in words_in(mount / "cgroup.subtree_control")

    def sample(self, trees: Mapping[Work, Sequence[Task]]) -> dict[Work, tuple[int, int, float]]:
        """The `threads`, `units` and `weight` of each one's `Demand`."""
        self._by_session = bool(trees) and self.has_autogroups
        before = {unit.id for units in self._units.values() for unit in units}
        base, figures, self._units = GROUP_NICE if self._by_session else NICE, {}, {}
        for work, tree in trees.items():
            busy = [self._unit(work, p, t) for p in tree for t in threads_of(p.id) if _is_busy(t)]
            units = self._units[work] = list({unit.id: unit for unit in busy if unit}.values())
            weight = sum(NICE_STEP ** min(0, base - unit.nice) for unit in units)
            figures[work] = len(busy), len(units), round(weight, 1)
        self._steady = before & {unit.id for units in self._units.values() for unit in units}
        return figures

    def share(self, trees: Mapping[Work, Sequence[Task]], demands: Sequence[Demand]) -> None:
        """Act on the last `sample`, given the demand of all work on the machine."""
        if not hasattr(os, "sched_getaffinity"):
            return  # macOS, which has no /proc to sample either.
        counts, cores = _totals(demands, "units"), sorted(os.sched_getaffinity(0))
        is_crowded = sum(demand.threads for demand in demands) > len(cores)
        changes = []
        for work, units in self._units.items():
            extra = round(math.log(max(1, counts[work.user]), NICE_STEP))
            wanted = min(LOWEST, extra + (GROUP_NICE if self._by_session else NICE))
            for unit in units:
                if unit.id in self._steady and unit.is_settable and abs(wanted - unit.nice) > 1:
                    changes.append((unit, wanted))
        if self._by_session:
            changes.sort(key=lambda change: -abs(change[1] - change[0].nice))
        self._pending = [(unit.id, unit.task, nice) for unit, nice in changes if self._by_session]
        busy = {unit.id for units in self._units.values() for unit in units}
        self._pending += [(id_, pid, 0) for id_, pid in self._lowered.items() if id_ not in busy]
        for unit, nice in changes if not self._by_session else ():
            if is_crowded or nice < unit.nice:
                with suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, unit.task, nice)
        self._confine(trees, cores_for_greedy(demands, cores, time.time()), cores)

    def set_autogroups(self) -> bool:
        """As many as the kernel allows just now. True if some are left."""
        while self._pending:
            id_, pid, nice = self._pending[0]
            try:
                if (found := _autogroup(pid)) and found.id == id_:
                    Path(f"/proc/{pid}/autogroup").write_text(str(nice))
                    self._lowered[id_] = pid
            except BlockingIOError:
                return True
            except OSError:
                pass
            if not nice:
                self._lowered.pop(id_, None)
            del self._pending[0]
        return False

    def weigh_containers(self, works: Sequence[Work], demands: Sequence[Demand]) -> None:
        counts, before = _totals(demands, "units"), self._container_weights
        self._container_weights = {}
        for work in works:
            if work.set_weight:
                weight = 1 / max(1, counts[work.user]) if work.is_busy else 1
                if 2 / 3 < weight / (present := before.get(work, 1)) < 3 / 2:
                    weight = present  # Each change is a request to the engine.
                else:
                    work.set_weight(weight)
                self._container_weights[work] = weight

    def _unit(self, work: Work, process: Task, thread: Task) -> Unit | None:
        if self._by_session:
            return _autogroup(process.id)
        return Unit(thread.id, thread.id, thread.nice, process.started > work.ready_at)

    def _confine(
        self, trees: Mapping[Work, Sequence[Task]], greedy: Mapping[str, list[int]], all_: list[int]
    ) -> None:
        # Not a job's own programs: Nextflow would keep to the cores that it found at its start.
        allowed = (work for work in trees if work.pid != os.getpid())
        before, self.confined = self.confined, {work for work in allowed if work.user in greedy}
        for work in (before | self.confined) & trees.keys():
            for thread in (thread for process in trees[work] for thread in threads_of(process.id)):
                with suppress(OSError):
                    os.sched_setaffinity(thread.id, greedy.get(work.user, all_))


def cores_for_greedy(
    demands: Sequence[Demand], cores: list[int], now: float
) -> dict[str, list[int]]:
    """The cores of each user who has too much weight, if that takes CPU from another user."""
    wanted, weights = _totals(demands, "threads"), _totals(demands, "weight")
    recent = {demand.user for demand in demands if now - demand.used_at < RECENT_SECONDS}
    wanted |= Counter(recent)
    greedy = sorted(user for user, weight in weights.items() if weight > MOST_SHARES)
    if not greedy or len(wanted) < 2 or wanted.total() <= len(cores):
        return {}
    others = [min(n, len(cores) / len(wanted)) for user, n in wanted.items() if user not in greedy]
    free = cores[min(math.ceil(sum(others)), len(cores) - 1) :]
    # Cores may not divide evenly, so users take the better places in turn.
    turn, parts = int(now / RECENT_SECONDS), min(len(greedy), len(free))
    return {u: free[(n + turn) % len(greedy) % parts :: parts] for n, u in enumerate(greedy)}


def _totals(demands: Sequence[Demand], figure: str) -> Counter[str]:
    """By user, for those who have any."""
    totals = Counter[str]()
    for demand in demands:
        totals[demand.user] += getattr(demand, figure)
    return +totals


def _is_busy(thread: Task) -> bool:
    return thread.state == "R" and thread.id != threading.get_native_id()


def _autogroup(pid: int) -> Unit | None:
    match read(f"/proc/{pid}/autogroup").split():
        case [name, b"nice", nice]:
            return Unit(int(name.rpartition(b"-")[2]), pid, int(nice))
    return None
