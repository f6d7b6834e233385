"""The live interpreters: one for each session, team and language, up to the limits on them."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

from labrack_shared import Call, Session, Settings
from labrack_shared.boxes.interpreter import Interpreter
from labrack_shared.boxes.launch import CodeLanguage, Language, interpreter_for
from labrack_shared.boxes.quota_monitor import QuotaMonitor
from labrack_shared.boxes.selftest import verify_isolation
from labrack_shared.errors import (
    SESSION_STOPPED,
    Cancelled,
    LabrackError,
    QuotaExceeded,
    RateLimited,
    Unavailable,
)

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.5
SHORTEST_PAUSE_SECONDS = 0.005
CLOSED = "The session was closed."


def _key(call: Call, language: Language) -> Hashable:
    return call.session.id, call.caller.multi_agent_session_id, language


@dataclass
class InterpreterSlot:
    """Holds one interpreter, also after it has ended, so that the next call can say why it did."""

    user: str
    session: Session
    generation: str | None = None
    permit: Hashable = None
    interpreter: Interpreter | None = None
    has_run_cell: bool = False
    starting: bool = False
    callers: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_used: float = field(default_factory=time.monotonic)

    @property
    def live(self) -> bool:
        return self.interpreter is not None and self.interpreter.end_reason is None

    async def end(self, why: LabrackError) -> None:
        if self.interpreter:
            await self.interpreter.end(why)


@dataclass(frozen=True)
class Lease:
    interpreter: Interpreter
    is_new: bool
    """No cell has run in it."""
    previous_end: LabrackError | None
    """What ended the interpreter before this one, if the user has not been told."""


def _has_other_r(slot: InterpreterSlot) -> bool:
    packages = slot.interpreter and slot.interpreter.packages
    return bool(packages and packages.store.read().r_build != packages.r_build)


class InterpreterPool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._limits = settings.sandbox
        self._slots: dict[Hashable, InterpreterSlot] = {}
        self._monitors: dict[str, tuple[QuotaMonitor, asyncio.Task[None]]] = {}
        self._self_test_run: asyncio.Task[None]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._self_test_run = asyncio.create_task(self._self_test())
        expiring = asyncio.create_task(self._expire_slots())
        try:
            yield
        finally:
            tasks = [expiring, *(task for _, task in self._monitors.values())]
            for task in tasks:
                task.cancel()
            why = Unavailable("The sandbox server stopped.")
            endings = [slot.end(why) for slot in self._slots.values()]
            await asyncio.gather(self._self_test_run, *tasks, *endings, return_exceptions=True)

    @asynccontextmanager
    async def lease(self, call: Call, wanted: CodeLanguage) -> AsyncIterator[Lease]:
        """The caller's interpreter, for this call alone. Calls to one interpreter queue."""
        language = interpreter_for(wanted)
        call.session.prepare()
        # As they are on arrival: a call that was queued before a close still gets its variables.
        generation, permit = call.session.marker.generation(), call.session.running.permit()
        await self._require_isolation()
        empty = InterpreterSlot(call.caller.user_id, call.session)
        slot = self._slots.setdefault(_key(call, language), empty)
        slot.callers += 1
        try:
            async with slot.lock:
                if call.session.running.permit() != permit:
                    raise Cancelled(SESSION_STOPPED)
                if (slot.generation, slot.permit) != (generation, permit):
                    await slot.end(Cancelled(CLOSED))
                    slot.interpreter, slot.generation, slot.permit = None, generation, permit
                if over_quota := await self.enforce_quota(call):
                    raise over_quota
                if language == "r" and slot.live and _has_other_r(slot):
                    await slot.end(Cancelled("package_install gave the session another R."))
                previous = slot.interpreter
                if not slot.live:
                    await self._start(slot, language)
                    slot.has_run_cell = False
                is_new = not slot.has_run_cell and wanted != "bash"
                slot.has_run_cell |= is_new
                assert slot.interpreter
                try:
                    yield Lease(slot.interpreter, is_new, previous.end_reason if previous else None)
                finally:
                    if why := slot.interpreter.end_reason:
                        await slot.end(why)
                        slot.interpreter = None  # This call reports the end, so the next must not.
        finally:
            slot.callers -= 1
            slot.last_used = time.monotonic()

    async def reset(self, call: Call, languages: list[Language]) -> list[Language]:
        """End the caller's interpreters, and say which there were."""
        ended = []
        for language in languages:
            if slot := self._slots.get(_key(call, language)):
                if slot.live:
                    ended.append(language)
                await slot.end(Cancelled("sandbox_reset ended the interpreter."))
                if not slot.callers:
                    slot.interpreter = None
        return ended

    async def enforce_quota(self, call: Call) -> QuotaExceeded | None:
        """If the caller is past their quota, end all their interpreters and return the error."""
        user = call.caller.user_id
        if user not in self._monitors:
            monitor = QuotaMonitor(call.files.quota, self._settings.data_dir)
            self._monitors[user] = monitor, asyncio.create_task(self._watch_quota(user, monitor))
        return await self._enforce(user, periodic=False)

    async def _enforce(self, user: str, periodic: bool) -> QuotaExceeded | None:
        monitor, _ = self._monitors[user]
        slots = [slot for slot in self._slots.values() if slot.user == user and slot.live]
        unlinked = sum(slot.interpreter.unlinked_bytes for slot in slots if slot.interpreter)
        if over_quota := await monitor.check(unlinked, periodic=periodic):
            await asyncio.gather(*(slot.end(over_quota) for slot in slots))
        return over_quota

    async def _watch_quota(self, user: str, monitor: QuotaMonitor) -> None:
        """Watch a user's quota while they have interpreters, which can write between calls too."""
        try:
            while any(s.user == user and (s.live or s.callers) for s in self._slots.values()):
                pause = min(CHECK_SECONDS, monitor.safe_seconds)
                await asyncio.sleep(max(SHORTEST_PAUSE_SECONDS, pause))
                await self._enforce(user, periodic=True)
        except Exception:
            log.exception("A quota could not be measured")
            why = Unavailable("The quota could not be measured.")
            await asyncio.gather(*(s.end(why) for s in self._slots.values() if s.user == user))
        finally:
            del self._monitors[user]

    async def _start(self, slot: InterpreterSlot, language: Language) -> None:
        evicted, folder = self._slot_to_evict(slot.user), slot.session.files.root
        store, slot.starting = slot.session.environment, True
        try:
            if evicted:
                await evicted.end(Cancelled("It was idle, and made room for another."))
            with ExitStack() as alive:
                alive.enter_context(slot.session.interpreters.joined())
                slot.interpreter = await Interpreter.start(language, folder, self._settings, store)
                slot.interpreter.when_over(alive.pop_all().close)
        finally:
            slot.starting = False

    def _slot_to_evict(self, user: str) -> InterpreterSlot | None:
        """The slot that must make room for one more of this user's, if any must."""
        occupied = [slot for slot in self._slots.values() if slot.live or slot.starting]
        own = [slot for slot in occupied if slot.user == user]
        if len(own) >= self._limits.max_interpreters_per_user:
            occupied, whose = own, "your"
        elif len(occupied) >= self._limits.max_interpreters:
            whose = "the server's"
        else:
            return None
        idle = [slot for slot in occupied if not slot.callers]
        if not idle:
            raise RateLimited(
                f"All {len(occupied)} of {whose} interpreters are busy.",
                "Wait for running code to end, or stop some with job_cancel.",
            )
        # Evict from the user who has the most, so that their many sessions cost others nothing.
        users = [slot.user for slot in occupied]
        return min(idle, key=lambda slot: (-users.count(slot.user), slot.last_used))

    async def _expire_slots(self) -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            for key, slot in list(self._slots.items()):
                with suppress(OSError):
                    await self._expire(key, slot)

    async def _expire(self, key: Hashable, slot: InterpreterSlot) -> None:
        idle = 0 if slot.callers else time.monotonic() - slot.last_used
        if slot.live and slot.session.running.permit() != slot.permit:
            await slot.end(Cancelled(SESSION_STOPPED))
        elif slot.live and not slot.callers and slot.session.marker.generation() != slot.generation:
            await slot.end(Cancelled(CLOSED))
        elif slot.live and idle > self._limits.idle_seconds:
            await slot.end(Cancelled(f"It was idle for {self._limits.idle_seconds:g} s."))
        elif not slot.live and idle > self._settings.sessions.idle_seconds:
            del self._slots[key]

    async def _require_isolation(self) -> None:
        if self._self_test_run.done() and self._self_test_run.exception():
            # A failed test is run again, so that fixing the machine needs no restart.
            self._self_test_run = asyncio.create_task(self._self_test())
        await asyncio.shield(self._self_test_run)

    async def _self_test(self) -> None:
        try:
            await verify_isolation(self._settings)
        except Unavailable as refusal:
            log.error("%s", refusal)
            raise
