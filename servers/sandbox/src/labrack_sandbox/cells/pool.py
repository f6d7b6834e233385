"""The live interpreters: one for each session, user, team and language, while there is room."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Self

from labrack_shared import Call, Settings, Workspace
from labrack_shared.boxes.interpreter import Interpreter
from labrack_shared.boxes.lab_mounts import state_of
from labrack_shared.boxes.launch import CodeLanguage, Language, interpreter_for
from labrack_shared.boxes.quota_monitor import QuotaMonitor
from labrack_shared.boxes.selftest import verify_isolation
from labrack_shared.capacity.monitor import process_monitor
from labrack_shared.errors import (
    SESSION_STOPPED,
    Cancelled,
    LabrackError,
    QuotaExceeded,
    RateLimited,
    Unavailable,
)
from labrack_shared.protocol.listening import allow_open_files
from labrack_shared.queues import FairQueue

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.5
QUIET_PER_CHECK = 40
"""Interpreters in which nothing runs are checked in turn, so that many cost no more than a few."""
STARTS_PER_CORE = 2
CLOSED = "The session was closed."
BEHIND = "another call in this interpreter"
STARTS = "other interpreters that are starting"


def _key(call: Call, language: Language) -> Hashable:
    caller = call.caller
    return call.workspace.viewed.id, caller.user_id, caller.multi_agent_session_id, language


@dataclass(frozen=True)
class Access:
    """What a call had on arrival, so that one queued before a close still has its variables."""

    workspace: Workspace
    generation: str | None
    permit: tuple[Hashable, ...]
    lab: Hashable

    @classmethod
    async def of(cls, workspace: Workspace) -> Self:
        generation, permit = workspace.marker.generation(), workspace.permit()
        lab = await asyncio.to_thread(state_of, workspace.lab) if workspace.lab.paths else None
        return cls(workspace, generation, permit, lab)

    @property
    def has_ended(self) -> bool:
        return self.workspace.must_stop(self.permit)

    @property
    def was_closed(self) -> bool:
        return self.workspace.marker.generation() != self.generation


@dataclass(eq=False)
class InterpreterSlot:
    """Holds one interpreter, also after it has ended, so that the next call can say why it did."""

    access: Access
    """That of the call which started the interpreter."""
    interpreter: Interpreter | None = None
    has_run_cell: bool = False
    starting: bool = False
    callers: int = 0
    checked_at: float = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_used: float = field(default_factory=time.monotonic)

    @property
    def user(self) -> str:
        return self.access.workspace.caller.user_id

    @property
    def live(self) -> bool:
        return self.interpreter is not None and self.interpreter.end_reason is None

    @property
    def is_quiet(self) -> bool:
        """It has a live interpreter, in which nothing runs."""
        return bool(
            self.interpreter and self.interpreter.is_quiet and self.live and not self.callers
        )

    async def end(self, why: LabrackError) -> None:
        if self.interpreter:
            await self.interpreter.end(why)

    @asynccontextmanager
    async def turn(self, call: Call) -> AsyncIterator[None]:
        """Calls to one interpreter queue."""
        self.callers += 1
        self._note_use()
        try:
            async with AsyncExitStack() as held:
                with call.waiting(BEHIND) if self.callers > 1 else nullcontext():
                    await held.enter_async_context(self.lock)
                yield
        finally:
            self.callers -= 1
            self._note_use()

    def _note_use(self) -> None:
        self.last_used = time.monotonic()
        if self.interpreter and self.live:
            work = self.interpreter.work
            work.state, work.used_at = "running" if self.callers else "idle", time.time()

    async def pass_to(self, access: Access) -> None:
        """End the interpreter unless this call would have been given the same."""
        if (role := access.workspace.role) != self.access.workspace.role:
            if self.interpreter:
                await self.end(why := Cancelled(f"You are now a {role} of the session."))
                self.interpreter.end_reason = why  # A lowered role has ended it already.
        elif access.generation != self.access.generation or self.access.has_ended:
            await self.end(Cancelled(CLOSED))
            self.interpreter = None
        elif access.lab != self.access.lab:
            await self.end(Cancelled("Your lab folders have changed."))
        elif self.live and _has_other_r(self):
            await self.end(Cancelled("package_install gave the session another R."))
        if not self.live:
            self.access = access


@dataclass(frozen=True)
class Lease:
    interpreter: Interpreter
    is_new: bool
    """No cell has run in it."""
    previous_end: LabrackError | None
    """What ended the interpreter before this one, if the user has not been told."""


def _has_other_r(slot: InterpreterSlot) -> bool:
    packages = slot.interpreter and slot.interpreter.language == "r" and slot.interpreter.packages
    return bool(packages and packages.store.read().r_build != packages.r_build)


class InterpreterPool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._limits = settings.sandbox
        self._slots: dict[Hashable, InterpreterSlot] = {}
        self._quotas = QuotaMonitor()
        self._capacity = process_monitor()
        self._starts = FairQueue(STARTS_PER_CORE * (os.cpu_count() or 1))
        self._self_test_run: asyncio.Task[None]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._self_test_run = asyncio.create_task(self._self_test())
        expiring = asyncio.create_task(self._expire_slots())
        allow_open_files()
        try:
            yield
        finally:
            expiring.cancel()
            why = Unavailable("The sandbox server stopped.")
            endings = [slot.end(why) for slot in self._slots.values()]
            await asyncio.gather(self._self_test_run, expiring, *endings, return_exceptions=True)

    @asynccontextmanager
    async def lease(self, call: Call, wanted: CodeLanguage) -> AsyncIterator[Lease]:
        """The caller's interpreter, for this call alone."""
        language = interpreter_for(wanted)
        if call.session.make:  # That waits for the user's store, which a sweep may hold for long.
            await asyncio.to_thread(call.session.prepare)
        else:
            call.session.prepare()
        access = await Access.of(call.workspace)
        await self._require_isolation()
        slot = self._slots.setdefault(_key(call, language), InterpreterSlot(access))
        async with slot.turn(call):
            if access.has_ended:
                raise Cancelled(SESSION_STOPPED)
            await slot.pass_to(access)
            if over_quota := await self.enforce_quota(call):
                raise over_quota
            previous = slot.interpreter
            if not slot.live:
                async with self._starts.turn(slot.user, call.waiting(STARTS)):
                    if access.has_ended:
                        raise Cancelled(SESSION_STOPPED)
                    await self._start(slot, access, language)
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
        """If the quota that the call writes to is passed, end all interpreters that do too."""
        return await self._quotas.enforce(call.files.quota)

    async def _start(self, slot: InterpreterSlot, access: Access, language: Language) -> None:
        evicted, workspace = self._slot_to_evict(slot.user), access.workspace
        slot.access, slot.starting = access, True
        try:
            if evicted:
                await evicted.end(Cancelled("It was idle, and made room for another."))
            with ExitStack() as alive:
                alive.enter_context(workspace.at_work(as_interpreter=True))
                slot.interpreter = await Interpreter.start_in(
                    workspace, language, self._settings, monitor=self._capacity
                )
                slot.interpreter.when_over(alive.pop_all().close)
                self._quotas.watch(slot.interpreter, workspace.files.quota)
        finally:
            slot.starting = False

    def _slot_to_evict(self, user: str) -> InterpreterSlot | None:
        """The slot that must make room for one more of this user's, if any must."""
        occupied = [slot for slot in self._slots.values() if slot.live or slot.starting]
        own = [slot for slot in occupied if slot.user == user]
        if len(own) >= self._limits.max_interpreters_per_user:
            occupied, whose = own, "your"
        elif (most := self._limits.max_interpreters) and len(occupied) >= most:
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
            quiet = (slot for slot in self._slots.values() if slot.is_quiet)
            later = {*sorted(quiet, key=lambda slot: slot.checked_at)[QUIET_PER_CHECK:]}
            for key, slot in [item for item in self._slots.items() if item[1] not in later]:
                slot.checked_at = time.monotonic()
                with suppress(OSError):
                    await self._expire(key, slot)

    async def _expire(self, key: Hashable, slot: InterpreterSlot) -> None:
        idle = 0 if slot.callers else time.monotonic() - slot.last_used
        if slot.live and slot.access.has_ended:
            await slot.end(Cancelled(SESSION_STOPPED))
        elif slot.live and not slot.callers and slot.access.was_closed:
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
