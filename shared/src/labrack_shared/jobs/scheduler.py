"""Starting, watching and stopping one server's jobs, within each user's cap over all servers."""

import logging
import sys
import time
from collections.abc import Mapping
from typing import IO

from labrack_shared.call import Call
from labrack_shared.errors import LabrackError, LimitExceeded, NotFound, Unavailable, explain
from labrack_shared.jobs.backends import JobBackend, LocalBackend, hold_alive, is_held_alive
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.programs import child_environment
from labrack_shared.settings import Settings
from labrack_shared.storage.records import locked, write_record
from labrack_shared.workspace.jobs import Job, JobRequest

log = logging.getLogger(__name__)

IN_SERVER = "server"
"""The backend of a slow call that goes on inside its server, and ends with it."""


class Scheduler:
    """`active_jobs/` names the unfinished jobs, so that nothing here reads the finished ones."""

    def __init__(self, settings: Settings, server: str, backends: Mapping[str, JobBackend]) -> None:
        self._settings = settings
        self._server = server
        self._backends: dict[str, JobBackend] = {"local": LocalBackend(), **backends}
        self._index = settings.data_dir / "active_jobs"
        self._index.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._kill_at: dict[str, float] = {}

    def submit(self, call: Call, request: JobRequest) -> Job:
        """Queue a job, and start it if its user has a free place."""
        call.files.quota.require()
        with locked(self._index / ".queue"):
            for job in self.active(session=call.session.id) if request.key else ():
                same = (job.spec.tool, job.spec.request.key) == (call.tool, request.key)
                if same and not job.cancel_requested:
                    return job
            job = self._create(call, request)
            self._enter(job)
        self.tick()
        return job

    def adopt(self, call: Call) -> tuple[Job, IO[bytes]]:
        """Make a job of a call that is running in this server, which holds the returned lock."""
        with locked(self._index / ".queue"):
            job = self._create(call, JobRequest("", {}, IN_SERVER, False, None))
            lock = hold_alive(job)
            job.set_handle({})
            self._enter(job)
        return job, lock

    def active(self, *, user: str = "*", session: str = "*") -> list[Job]:
        """The unfinished jobs of every server."""
        jobs = self._indexed(f"*.{user}.{session}.*")
        return [job for job in jobs if job.folder.exists() and not job.finished]

    def tick(self) -> None:
        """Bring this server's jobs up to date. Nothing more is needed after a restart."""
        with locked(self._index / f".{self._server}"):
            queued = []
            for job in self._indexed(f"{self._server}.*"):
                try:
                    if self._watch(job):
                        queued.append((job.spec.created, job))
                except Unavailable:
                    continue  # The backend cannot tell just now, which does not make a job lost.
                except NotFound:
                    self._leave(job)  # Its session was deleted.
            for _, job in sorted(queued, key=lambda pair: pair[0]):
                if self._claim_place(job):
                    self._start(job)

    def _watch(self, job: Job) -> bool:
        """Act on one job's state; True if it is waiting for a place."""
        kind = job.spec.request.backend
        if not job.started and not job.cancel_requested:
            return True
        backend = self._backends.get(kind) if job.started else None
        if backend and backend.alive(job):
            if job.cancel_requested:
                self._stop(job, backend)
        elif kind != IN_SERVER or not is_held_alive(job):
            if backend:
                backend.kill(job)
            self._record_end(job)
        return False

    def _stop(self, job: Job, backend: JobBackend) -> None:
        if job.id not in self._kill_at:
            backend.terminate(job)
            self._kill_at[job.id] = time.monotonic() + self._settings.jobs.stop_seconds
        elif time.monotonic() >= self._kill_at[job.id]:
            backend.kill(job)

    def _record_end(self, job: Job) -> None:
        if job.cancel_requested:
            job.finish("cancelled")
        elif not job.finished:
            other = current_caller.set(job.spec.caller)  # Anybody's call may have led here.
            log.warning("Job %s is lost", job.id)
            current_caller.reset(other)
            vanished = "The job's process ended without a result: it was killed, ran out of memory"
            job.finish("lost", Unavailable(f"{vanished} or its host restarted.", "Start it again."))
        self._leave(job)

    def _claim_place(self, job: Job) -> bool:
        with locked(self._index / ".queue"):
            running = sum(other.started for other in self.active(user=job.spec.caller.user_id))
            if running >= self._settings.jobs.max_running:
                return False
            job.set_handle({})  # From here a crash loses the job, and cannot run it twice.
        return True

    def _start(self, job: Job) -> None:
        command = [sys.executable, "-P", "-u", "-m", "labrack_shared.jobs.process", str(job.folder)]
        try:
            write_record(job.settings_file, self._settings.model_dump_json().encode(), sync=False)
            backend = self._backends[job.spec.request.backend]
            job.set_handle(backend.start(job, command, child_environment()))
        except (LabrackError, OSError, KeyError) as error:
            job.finish("failed", explain(error))
            self._leave(job)

    def _create(self, call: Call, request: JobRequest) -> Job:
        limits = self._settings.jobs
        if len(self.active(user=call.caller.user_id)) >= limits.max_running + limits.max_queued:
            raise LimitExceeded(
                f"You have {limits.max_running + limits.max_queued} unfinished jobs, the limit.",
                "Wait for some to end, or cancel them with job_cancel.",
            )
        job = Job.create(call.session, call.tool, self._server, call.caller, request)
        write_record(job.step_file, call.step.hand_over(job.id), sync=False)
        return job

    def _enter(self, job: Job) -> None:
        caller = job.spec.caller
        name = f"{self._server}.{caller.user_id}.{caller.mcp_session_id}.{job.id}"
        write_record(self._index / name, b"")

    def _leave(self, job: Job) -> None:
        self._kill_at.pop(job.id, None)
        for entry in self._index.glob(f"*.{job.id}"):
            entry.unlink(missing_ok=True)

    def _indexed(self, pattern: str) -> list[Job]:
        sessions = self._settings.data_dir / "sessions"
        names = (entry.name.split(".") for entry in self._index.glob(pattern))
        return [Job(sessions / session / "jobs" / job_id) for _, _, session, job_id in names]
