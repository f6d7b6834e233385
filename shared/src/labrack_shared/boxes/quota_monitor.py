"""Holding sandboxed code to its quota. An idle interpreter costs nothing."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from labrack_shared.boxes.interpreter import Interpreter
from labrack_shared.errors import QuotaExceeded, Unavailable
from labrack_shared.formatting import format_bytes
from labrack_shared.storage.ledger import EVERYTHING, Figure
from labrack_shared.storage.quota import Quota
from labrack_shared.storage.usage import Usage, is_due

log = logging.getLogger(__name__)

MAX_WRITE_RATE = 4 * 10**9
"""Bytes a second that code is assumed not to exceed."""
CHECK_SECONDS, SHORTEST_PAUSE_SECONDS = 0.5, 0.005
NOTICE_SECONDS = 1.2
"""A box reports within this time that something has run in it between calls."""


@dataclass
class Writers:
    """The live interpreters that write to one user's quota."""

    quotas: dict[Interpreter, Quota] = field(default_factory=dict)
    measuring: asyncio.Lock = field(default_factory=asyncio.Lock)

    def room(self, quota: Quota, figure: Figure) -> int:
        """At least."""
        return quota.limit - figure.at_most - self.unlinked

    def may_be_over(self, quota: Quota, figure: Figure) -> bool:
        return self.room(quota, figure) < 0 or EVERYTHING in figure.changed

    @property
    def unlinked(self) -> int:
        return sum(each.unlinked_bytes for each in self.quotas if each.end_reason is None)


class QuotaMonitor:
    """Reads the running figure, which is cheap, and measures only when that gives cause."""

    def __init__(self) -> None:
        self._writers: dict[Usage, Writers] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def watch(self, interpreter: Interpreter, quota: Quota) -> None:
        """Until it ends, also between its calls."""
        writers = self._writers.setdefault(quota.usage, Writers())
        writers.quotas[interpreter] = quota
        self._tasks.add(task := asyncio.create_task(self._watch(interpreter, quota, writers)))
        task.add_done_callback(self._tasks.discard)

        def forget() -> None:
            del writers.quotas[interpreter]
            if not writers.quotas:
                del self._writers[quota.usage]

        interpreter.when_over(forget)

    async def enforce(self, quota: Quota, unseen: int = 0) -> QuotaExceeded | None:
        """Around code's work. If the quota is passed, end all interpreters that write to it."""
        writers = self._writers.get(quota.usage) or Writers()
        if not writers.may_be_over(quota, quota.usage.note_change(quota.session, unseen=unseen)):
            return None
        async with writers.measuring:
            if not writers.may_be_over(quota, quota.usage.figure):
                return None
            unlinked = writers.unlinked
            if (used := await asyncio.to_thread(quota.measured_excess, unlinked)) is None:
                return None
        used += unlinked
        ending = (each.end(_past(its, used)) for each, its in writers.quotas.items())
        await asyncio.gather(*ending)
        return _past(quota, used)

    async def _watch(self, interpreter: Interpreter, quota: Quota, writers: Writers) -> None:
        try:
            while interpreter.end_reason is None:
                await self._while_it_may_write(interpreter, quota, writers)
                interpreter.became_active.clear()
                if interpreter.end_reason is None and not _is_active(interpreter):
                    await interpreter.became_active.wait()
                if interpreter.end_reason is None and not interpreter.is_running:
                    await self.enforce(quota, unseen=int(NOTICE_SECONDS * MAX_WRITE_RATE))
        except Exception:
            log.exception("A quota could not be measured")
            await interpreter.end(Unavailable("The quota could not be measured."))

    async def _while_it_may_write(
        self, interpreter: Interpreter, quota: Quota, writers: Writers
    ) -> None:
        figure, unseen = quota.usage.figure, 0
        while _is_active(interpreter) or interpreter.has_writers:
            pause = min((writers.room(quota, figure) - unseen) / MAX_WRITE_RATE, CHECK_SECONDS)
            await asyncio.sleep(max(pause, SHORTEST_PAUSE_SECONDS))
            if interpreter.end_reason:
                return
            # Near the quota, the box's report that a writer has woken would come too late.
            free, figure = figure.free, quota.usage.figure
            unseen += 0 if figure.changed else max(free - figure.free, 0)
            if _is_active(interpreter) or unseen > writers.room(quota, figure):
                await self.enforce(quota, unseen)
                if is_due(figure):  # On a cluster's node, a job goes on while no server does this.
                    await asyncio.to_thread(quota.usage.reconcile)
                figure, unseen = quota.usage.figure, 0


def _is_active(interpreter: Interpreter) -> bool:
    return interpreter.is_running or time.monotonic() - interpreter.active_at < NOTICE_SECONDS


def _past(quota: Quota, used: int) -> QuotaExceeded:
    return QuotaExceeded(
        f"{quota.whose.capitalize()} files take {format_bytes(used)}, "
        f"which is past {quota.whose} quota of {format_bytes(quota.limit)}."
    )
