"""Starting, watching and stopping one server's jobs, within each user's cap over all servers."""

import logging
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from labrack_shared.call import Call
from labrack_shared.errors import LabrackError, LimitExceeded, NotFound, Unavailable, explain
from labrack_shared.jobs.backends import JobBackend, LocalBackend, ServerBackend
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.programs import child_environment
from labrack_shared.storage.records import write_record
from labrack_shared.workspace.jobs import Job, JobRequest, JobSpec
from labrack_shared.workspace.workspaces import Workspaces

log = logging.getLogger(__name__)

IN_SERVER = JobRequest(entry="", arguments={}, backend="server", wait=False, key=None)
QUEUE = "queue"
"""The lock of all servers. Where both are needed, a server's own is taken first."""


class Scheduler:
    """A server's jobs. A tool can ask for it, to `submit` work that goes on beside its reply."""

    def __init__(
        self, server: str, workspaces: Workspaces, backends: Mapping[str, JobBackend]
    ) -> None:
        self._settings, self._workspaces, self._server = workspaces.settings, workspaces, server
        self._active = workspaces.active_jobs
        self._in_server = ServerBackend()
        self._backends = dict(backends, local=LocalBackend(), server=self._in_server)
        self._kill_at: dict[str, float] = {}
        # No call waits for those that outlived the server, so none will record their end.
        for job in self._active.of_server(server):
            with suppress(NotFound):
                workspaces.unaudited_jobs.add(job)

    def submit(self, call: Call, request: JobRequest) -> Job:
        """Queue a job, and start it if its user has a free place."""
        call.files.quota.require()
        with self._active.locked(QUEUE):
            if not (job := self._with_same_key(call, request)):
                job = self._create(call, request)
                self._active.add(job)
        if not request.wait:
            self._workspaces.unaudited_jobs.add(job)
        self.tick()
        return job

    def adopt(self, call: Call, cancel: Callable[[], object]) -> Job:
        """Make a job of a call that is running in this server, until `release` or `requeue`."""
        with self._active.locked(QUEUE):
            job = self._create(call, IN_SERVER)
            job.set_handle(self._in_server.start(job, (), {}))
            self._in_server.cancels[job.id] = cancel
            self._active.add(job)
        return job

    def release(self, job: Job) -> None:
        """An adopted call is over. Unless it has an outcome or was requeued, its job is lost."""
        self._in_server.release(job)

    def requeue(self, job: Job, call: Call, request: JobRequest) -> None:
        """Go on with an adopted call in a process of its own, under the same id."""
        call.files.quota.require()
        with self._active.locked(self._server), self._active.locked(QUEUE):
            same = self._with_same_key(call, request)
            write_record(job.step_file, call.step.hand_over(job.id), sync=False)
            job.requeue(replace(job.spec, request=request, same_as=same.id if same else None))
            self.release(job)
        if same:
            call.step.finish()  # No process will go on with it.

    def tick(self) -> None:
        """Bring this server's jobs up to date. Nothing more is needed after a restart."""
        with self._active.locked(self._server):
            queued = []
            for job in self._active.of_server(self._server):
                try:
                    if self._watch(job):
                        queued.append((job.spec.created, job))
                except Unavailable:
                    continue  # The backend cannot tell just now, which does not make a job lost.
                except NotFound:
                    self._forget(job)  # Its session was deleted.
            for _, job in sorted(queued, key=lambda pair: pair[0]):
                if self._claim_place(job):
                    self._start(job)

    def _watch(self, job: Job) -> bool:
        """Act on one job's state; True if it is waiting for a place."""
        spec = job.spec
        if spec.same_as:
            self._stand_for(job, self._workspaces.open(spec.caller, "read").jobs.find(spec.same_as))
            return False
        if not (job.started or job.cancel_requested or job.finished):
            return True
        backend = self._backends.get(spec.request.backend) if job.started else None
        if backend and backend.alive(job):
            if job.cancel_requested:
                self._stop(job, backend)
            return False
        if backend:
            backend.kill(job)
        self._record_end(job)
        return False

    def _stand_for(self, job: Job, same: Job) -> None:
        """Let a job act as the one that does its work."""
        if same.finished:
            job.finish_as(same)
            self._forget(job)
        elif job.cancel_requested:
            same.request_cancel()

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
            other = current_caller.set(job.spec.caller)  # Log it under its own user.
            log.warning("Job %s is lost", job.id)
            current_caller.reset(other)
            vanished = "The job's process ended without a result: it was killed, ran out of memory"
            job.finish("lost", Unavailable(f"{vanished} or its host restarted.", "Start it again."))
        self._forget(job)

    def _claim_place(self, job: Job) -> bool:
        with self._active.locked(QUEUE):
            unfinished = self._active.unfinished(user=job.spec.caller.user_id)
            if sum(other.started for other in unfinished) >= self._settings.jobs.max_running:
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
            self._forget(job)

    def _with_same_key(self, call: Call, request: JobRequest) -> Job | None:
        for job in self._active.unfinished(session=call.session.id) if request.key else ():
            is_same = (job.spec.tool, job.spec.request.key) == (call.tool, request.key)
            if is_same and not job.cancel_requested and job.spec.same_as is None:
                return job
        return None

    def _create(self, call: Call, request: JobRequest) -> Job:
        limit = self._settings.jobs.max_running + self._settings.jobs.max_queued
        if len(self._active.unfinished(user=call.caller.user_id)) >= limit:
            raise LimitExceeded(
                f"You have {limit} unfinished jobs, the limit.",
                "Wait for some to end, or cancel them with job_cancel.",
            )
        spec = JobSpec(call.tool, self._server, call.caller, request, time.time())
        job = call.workspace.jobs.create(spec)
        write_record(job.step_file, call.step.hand_over(job.id), sync=False)
        return job

    def _forget(self, job: Job) -> None:
        self._kill_at.pop(job.id, None)
        self._active.remove(job)
