"""Whether a call that has become a job holds one of its user's places."""

import asyncio
import logging
import time

from labrack_shared.call import Call, Pausable
from labrack_shared.errors import LabrackError
from labrack_shared.jobs.scheduler import BEING_ADOPTED, Scheduler
from labrack_shared.workspace.jobs import FOR_A_PLACE, Job

log = logging.getLogger(__name__)

FREE_SHARE = 0.25
"""Of `jobs.after_seconds`: how long code that had to wait runs before it needs a place."""


class JobPlace:
    """A call that waits is a queued job. Code is paused while it has no place; a thread cannot be,
    so it runs on and is counted."""

    def __init__(self, scheduler: Scheduler, call: Call, job: Job) -> None:
        self._scheduler, self._call, self._job = scheduler, call, job
        self._recorded: str | None = BEING_ADOPTED
        """What the job was last said to wait for."""
        self._has_place = False
        self._paused: Pausable | None = None
        self._paused_at = 0.0

    async def update(self) -> None:
        """Bring the job's record up to date with what the call is doing."""
        try:
            if behind := self._call.waits_for:
                self._has_place = False
                self._record(f"For {behind}.")
            elif self._has_place or not self._needs_place():
                self._record(None)
                self._resume()
            else:
                await self._ask_for_place()
        except (OSError, LabrackError) as error:  # The call goes on, and must keep its result.
            log.warning("Job %s could not be brought up to date: %r", self._job.id, error)

    def _needs_place(self) -> bool:
        call = self._call
        is_long = call.seconds_run >= FREE_SHARE * call.settings.jobs.after_seconds
        return is_long and call.pausable is not None and not call.cancelled.is_set()

    async def _ask_for_place(self) -> None:
        if self._recorded != FOR_A_PLACE:
            self._record(FOR_A_PLACE)
            await asyncio.to_thread(self._scheduler.tick, self._call.caller.user_id)
        if not self._job.waiting:  # A scheduler has given it one.
            self._has_place, self._recorded = True, None
            self._resume()
        elif code := self._call.pausable:
            self._paused_at = self._paused_at if self._paused else time.monotonic()
            self._paused = code
            code.pause()

    def _record(self, waiting: str | None) -> None:
        # A scheduler may have cleared the record of paused code just as it was replaced.
        if waiting != (self._job.waiting if self._paused else self._recorded):
            self._job.set_waiting(waiting)
        self._recorded = waiting

    def _resume(self) -> None:
        if code := self._paused:
            self._paused = None
            code.resume()
            seconds = time.monotonic() - self._paused_at
            self._call.waited = f"{seconds:.1f} s, paused until one of your jobs had ended."
