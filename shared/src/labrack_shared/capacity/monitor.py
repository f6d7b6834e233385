"""Watching the work that one process runs for users, beside that of labrack's other processes.

Each process reports its figures, and all come to the same decisions from the reports. Each
acts only on its own work, so none has to be alive for the others.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Self

from labrack_shared.capacity.memory import Memory, giving_way
from labrack_shared.capacity.priorities import Priorities
from labrack_shared.capacity.process_trees import ProcessTrees, memory_of
from labrack_shared.capacity.reports import Demand, Report, Reports
from labrack_shared.capacity.user_groups import user_groups
from labrack_shared.capacity.work import Work
from labrack_shared.errors import LimitExceeded
from labrack_shared.settings import Settings
from labrack_shared.workspace.layout import DataFolder

log = logging.getLogger(__name__)

LOOK_SECONDS, IDLE_SECONDS, TIDY_SECONDS = 0.2, 1, 30
REST_FACTOR, LONGEST_REST_SECONDS = 50, 2
"""After a look it rests for this many times the CPU that the look took."""
SHORT_SECONDS = 0.11
"""Enough for a box to answer, and for the kernel to allow the next change of an autogroup."""
OTHERS_SECONDS = LONGEST_REST_SECONDS + LOOK_SECONDS
"""Enough for labrack's other processes to report anew."""

_of_process: list["CapacityMonitor"] = []


class CapacityMonitor:
    """Has a thread of its own while it is entered."""

    def __init__(self, settings: Settings) -> None:
        self._memory = Memory(settings.sandbox.total_memory)
        self._reports = Reports(DataFolder(settings.data_dir).in_use)
        self._groups, self._priorities, self._trees = user_groups(), Priorities(), ProcessTrees()
        self._works: set[Work] = set()
        self._cpu: dict[Work, tuple[int, int, float]] = {}
        self._lock, self._ending = threading.Lock(), threading.Lock()
        self._woken, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._watch, name="capacity", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._woken.set()
        self._thread.join()
        self._reports.remove()
        if self._groups:
            self._groups.leave()
            self._groups.tidy_up()

    @contextmanager
    def watching(self, work: Work) -> Iterator[Work]:
        work.note_change = self._woken.set
        self._works.add(work)
        self._woken.set()
        try:
            yield work
        finally:
            with self._ending:
                self._works.discard(work)
            self._woken.set()

    def make_room(self) -> None:
        """Tell the work of this process that must give way. This blocks."""
        with self._lock:
            self._make_room(self._exchange())

    def describe(self) -> tuple[int, str]:
        """The room for users' work, and how the CPU is shared: by a running labrack, if any."""
        reports = self._reports.others()
        room = self._memory.room(sum(demand.memory for demand in self._in_scope(reports)))
        return room, reports[0].cpu_sharing if reports else self._cpu_sharing

    @property
    def _cpu_sharing(self) -> str:
        return f"cgroups v{self._groups.version}" if self._groups else "scheduling priority"

    def _watch(self) -> None:
        tidied_at = time.monotonic()
        while not self._closed.is_set():
            began, cpu = time.monotonic(), time.thread_time()
            try:
                self._look()
                if self._groups and began - tidied_at >= TIDY_SECONDS:
                    tidied_at = began
                    self._groups.tidy_up()
            except Exception:
                log.exception("Users' work could not be measured")
                self._closed.wait(LONGEST_REST_SECONDS)
            self._rest(began, min(REST_FACTOR * (time.thread_time() - cpu), LONGEST_REST_SECONDS))

    def _rest(self, since: float, seconds: float) -> None:
        until, has_more = since + max(seconds, LOOK_SECONDS), False
        while not self._closed.is_set():
            has_more, left = self._priorities.set_autogroups(), until - time.monotonic()
            if left <= 0:
                break
            self._closed.wait(min(SHORT_SECONDS, left) if has_more else left)
        works = self._works.copy()
        if not has_more and all(work.state == "idle" and not work.is_busy for work in works):
            self._woken.wait(IDLE_SECONDS if works else TIDY_SECONDS)
        self._woken.clear()

    def _look(self) -> None:
        works, confined = list(self._works), self._priorities.confined
        roots = {work.pid: work for work in works if work.pid}
        wanted = [
            work
            for work in roots.values()
            if not work.is_box or (not self._groups and (work.is_busy or work in confined))
        ]
        found = self._trees.below(roots) if wanted else {}
        trees = {work: found[work.pid] for work in wanted if work.pid in found}
        for work, tree in trees.items():
            if not work.is_box:
                work.memory = memory_of(tree)
        self._cpu = {work: (0, 1, 0) for work in works if work.set_weight and work.is_busy}
        if not self._groups:
            self._cpu |= self._priorities.sample(trees)
        with self._lock:
            reports = self._exchange()
            self._make_room(reports)
        demands = [demand for report in reports for demand in report.demands]
        self._priorities.weigh_containers(works, demands)
        if not self._groups:
            self._priorities.share(trees, demands)

    def _exchange(self) -> list[Report]:
        """This process's report, and then the others'."""
        demands = [
            Demand(
                work.id,
                work.user,
                "ending" if work.must_end.done() else work.state,
                work.memory,
                work.used_at,
                *self._cpu.get(work, (0, 0, 0)),
            )
            for work in self._works.copy()
        ]
        self._reports.write(own := Report(self._memory.scope, self._cpu_sharing, demands))
        return [own, *self._reports.others()]

    def _make_room(self, reports: list[Report]) -> None:
        if not self._giving_way(reports):
            return
        # Nothing ends on old figures: what is missing may have gone to someone else meanwhile.
        for work in self._works.copy():
            work.measure()
        others = (demand for report in reports[1:] for demand in report.demands)
        may_grow = any(demand.state == "running" for demand in others)
        time.sleep(OTHERS_SECONDS if may_grow else SHORT_SECONDS)
        roots = {work.pid: work for work in self._works.copy() if work.pid}
        if any(not work.is_box for work in roots.values()):
            for pid, tree in ProcessTrees().below(roots).items():  # `_trees` is the loop's alone.
                if not roots[pid].is_box:
                    roots[pid].memory = memory_of(tree)
        reasons = self._giving_way(self._exchange())
        with self._ending:
            for work in self._works.copy():
                if why := reasons.get(work.id):
                    log.warning("Work of user %s gives way, as memory is full", work.user)
                    work.must_end.set_result(why)

    def _giving_way(self, reports: list[Report]) -> dict[str, LimitExceeded]:
        demands = self._in_scope(reports)
        return giving_way(demands, self._memory.room(sum(demand.memory for demand in demands)))

    def _in_scope(self, reports: list[Report]) -> list[Demand]:
        sharing = (report for report in reports if report.memory_scope == self._memory.scope)
        return [demand for report in sharing for demand in report.demands]


@contextmanager
def monitoring_process(settings: Settings) -> Iterator[None]:
    """For the life of a server or of a local job."""
    with CapacityMonitor(settings) as monitor:
        _of_process.append(monitor)
        try:
            yield
        finally:
            _of_process.remove(monitor)


def process_monitor() -> CapacityMonitor | None:
    """None where the machine is not labrack's to share, as on a cluster's node."""
    return _of_process[-1] if _of_process else None


def watched(work: Work, monitor: CapacityMonitor | None) -> AbstractContextManager[Work]:
    return monitor.watching(work) if monitor else nullcontext(work)
