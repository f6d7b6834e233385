"""The live interpreters: one for each session, team and language, while there is room for it."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from labrack_sandbox.allowance import Allowance
from labrack_sandbox.backends import Backend, Language
from labrack_sandbox.interpreter import Interpreter
from labrack_sandbox.selftest import prove
from labrack_shared.call import Call
from labrack_shared.errors import Cancelled, LabrackError, QuotaExceeded, RateLimited, Unavailable
from labrack_shared.settings import Settings
from labrack_shared.workspace.sessions import Session

log = logging.getLogger(__name__)

SWEEP_SECONDS = 0.5
SHORTEST_PAUSE_SECONDS = 0.005


class Key(NamedTuple):
    session: str
    team: str | None
    language: Language


@dataclass
class Seat:
    """The place of one interpreter. It outlasts it, so that the next call hears why it ended."""

    user: str
    session: Session
    generation: str | None
    interpreter: Interpreter | None = None
    starting: bool = False
    callers: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    last_used: float = field(default_factory=time.monotonic)

    @property
    def live(self) -> bool:
        return self.interpreter is not None and self.interpreter.ending is None

    async def end(self, why: LabrackError) -> None:
        if self.interpreter:
            await self.interpreter.end(why)


@dataclass(frozen=True)
class Turn:
    interpreter: Interpreter
    is_new: bool
    loss: LabrackError | None
    """What ended the interpreter before this one, if the user has not been told."""


class Pool:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend = backend
        self._settings = settings
        self._limits = settings.sandbox
        self._seats: dict[Key, Seat] = {}
        self._guards: dict[str, tuple[Allowance, asyncio.Task[None]]] = {}
        self._proof: asyncio.Task[Unavailable | None]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._proof = asyncio.create_task(self._self_test())
        sweeping = asyncio.create_task(self._sweep())
        try:
            yield
        finally:
            chores = [sweeping, *(task for _, task in self._guards.values())]
            for chore in chores:
                chore.cancel()
            why = Unavailable("The sandbox server stopped.")
            endings = [seat.end(why) for seat in self._seats.values()]
            await asyncio.gather(self._proof, *chores, *endings, return_exceptions=True)

    @asynccontextmanager
    async def turn(self, call: Call, language: Language) -> AsyncIterator[Turn]:
        """The caller's interpreter, for this call alone. Calls to one interpreter queue."""
        await self._require_proof()
        key = Key(call.session.id, call.caller.multi_agent_session_id, language)
        seat = self._seats.setdefault(key, Seat(call.caller.user_id, call.session, None))
        seat.callers += 1
        try:
            async with seat.turn:
                if seat.generation != (generation := call.session.generation()):
                    await seat.end(Cancelled("The session was closed."))
                    seat.interpreter, seat.generation = None, generation
                if excess := await self.enforce_quota(call):
                    raise excess
                is_new, before = not seat.live, seat.interpreter
                if is_new:
                    await self._start(seat, language)
                assert seat.interpreter
                try:
                    yield Turn(seat.interpreter, is_new, before.ending if before else None)
                finally:
                    if ending := seat.interpreter.ending:
                        await seat.end(ending)
                        seat.interpreter = None  # This call's reply tells of it.
        finally:
            seat.callers -= 1
            seat.last_used = time.monotonic()

    async def reset(self, call: Call, languages: list[Language]) -> list[Language]:
        """End the caller's interpreters, and say which there were."""
        ended = []
        for language in languages:
            key = Key(call.session.id, call.caller.multi_agent_session_id, language)
            if seat := self._seats.get(key):
                if seat.live:
                    ended.append(language)
                await seat.end(Cancelled("sandbox_reset ended the interpreter."))
                if not seat.callers:
                    seat.interpreter = None
        return ended

    async def enforce_quota(self, call: Call) -> QuotaExceeded | None:
        """If the caller is past their quota, end all their interpreters and return the error."""
        user = call.caller.user_id
        if user not in self._guards:
            allowance = Allowance(call.files.quota, self._settings.data_dir)
            self._guards[user] = allowance, asyncio.create_task(self._guard(user, allowance))
        return await self._enforce(user, self._guards[user][0])

    async def _enforce(
        self, user: str, allowance: Allowance, routine: bool = False
    ) -> QuotaExceeded | None:
        seats = [seat for seat in self._seats.values() if seat.user == user and seat.live]
        unlinked = sum(seat.interpreter.unlinked_bytes for seat in seats if seat.interpreter)
        if excess := await allowance.excess(unlinked, routine=routine):
            await asyncio.gather(*(seat.end(excess) for seat in seats))
        return excess

    async def _guard(self, user: str, allowance: Allowance) -> None:
        """Watch a user's quota while they have interpreters, which can write between calls too."""
        try:
            while any(s.user == user and (s.live or s.callers) for s in self._seats.values()):
                pause = min(SWEEP_SECONDS, allowance.safe_seconds)
                await asyncio.sleep(max(SHORTEST_PAUSE_SECONDS, pause))
                await self._enforce(user, allowance, routine=True)
        except Exception:
            log.exception("A quota could not be measured")
            why = Unavailable("The quota could not be measured.")
            await asyncio.gather(*(s.end(why) for s in self._seats.values() if s.user == user))
        finally:
            del self._guards[user]

    async def _start(self, seat: Seat, language: Language) -> None:
        displaced = self._to_displace(seat.user)
        seat.starting = True
        try:
            if displaced:
                await displaced.end(Cancelled("It was idle, and made room for another."))
            seat.interpreter = await Interpreter.start(
                self._backend, language, seat.session.files.root, self._limits
            )
        finally:
            seat.starting = False

    def _to_displace(self, user: str) -> Seat | None:
        """The seat that must make room for one more of this user's, if any must."""
        taken = [seat for seat in self._seats.values() if seat.live or seat.starting]
        own = [seat for seat in taken if seat.user == user]
        if len(own) >= self._limits.max_interpreters_per_user:
            taken, whose = own, "your"
        elif len(taken) >= self._limits.max_interpreters:
            whose = "the server's"
        else:
            return None
        idle = [seat for seat in taken if not seat.callers]
        if not idle:
            raise RateLimited(
                f"All {len(taken)} of {whose} interpreters are busy.",
                "Wait for running code to end, or stop some with job_cancel.",
            )
        # Whoever has the most gives way, so that one user's many sessions cost others nothing.
        users = [seat.user for seat in taken]
        return min(idle, key=lambda seat: (-users.count(seat.user), seat.last_used))

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            for key, seat in list(self._seats.items()):
                with suppress(OSError):
                    await self._reap(key, seat)

    async def _reap(self, key: Key, seat: Seat) -> None:
        idle = 0 if seat.callers else time.monotonic() - seat.last_used
        if seat.live and seat.session.generation() != seat.generation:
            await seat.end(Cancelled("The session was closed."))
        elif seat.live and idle > self._limits.idle_seconds:
            await seat.end(Cancelled(f"It was idle for {self._limits.idle_seconds:g} s."))
        elif not seat.live and idle > self._settings.sessions.idle_seconds:
            del self._seats[key]

    async def _require_proof(self) -> None:
        if self._proof.done() and (self._proof.exception() or self._proof.result()):
            # Tried again, so that mending the machine needs no restart.
            self._proof = asyncio.create_task(self._self_test())
        if refusal := await asyncio.shield(self._proof):
            raise refusal

    async def _self_test(self) -> Unavailable | None:
        try:
            await prove(self._backend, self._settings)
        except Unavailable as refusal:
            log.error("%s", refusal)
            return refusal
        return None
