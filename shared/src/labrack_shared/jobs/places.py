"""Whether a call that has become a job holds one of its user's places."""

import asyncio

from labrack_shared.call import Call, Pausable
from labrack_shared.jobs.scheduler import Scheduler
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.workspace.jobs import FOR_A_PLACE, Job

FREE_SHARE = 0.25
"""Of `jobs.after_seconds`: how long code that had to wait runs before it needs a place."""


class JobPlace:
    """A call that waits is a queued job. Code is paused while it has no place; a thread cannot be,
    so it runs on and is counted."""

    def __init__(self, scheduler: Scheduler, call: Call, job: Job) -> None:
        self._scheduler, self._call, self._job = scheduler, call, job
        self._has_asked = False
        self._paused: Pausable | None = None

    async def update(self) -> None:
        """Bring the job's record up to date with what the call is doing."""
        call, job = self._call, self._job
        if call.waits_for:
            self._has_asked = False
            job.set_waiting(f"For {call.waits_for}.")
            return
        if not self._needs_place():
            job.set_waiting(None)
        elif not self._has_asked:
            self._has_asked = True
            job.set_waiting(FOR_A_PLACE)
            with unless_full():
                await asyncio.to_thread(self._scheduler.tick, call.caller.user_id)
        self._pause(call.pausable if self._needs_place() and job.waiting else None)

    def _needs_place(self) -> bool:
        call = self._call
        is_long = call.seconds_run >= FREE_SHARE * call.settings.jobs.after_seconds
        return is_long and call.pausable is not None and not call.cancelled.is_set()

    def _pause(self, code: Pausable | None) -> None:
        """Or with None, let what was paused go on."""
        if code:
            code.pause()
        elif self._paused:
            self._paused.resume()
        self._paused = code
