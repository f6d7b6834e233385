"""Starting, watching and stopping one server's jobs, within each user's cap over all servers."""

import logging
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from labrack_shared.call import Call
from labrack_shared.errors import (
    Cancelled,
    LabrackError,
    LimitExceeded,
    NotFound,
    Unavailable,
    explain,
)
from labrack_shared.formatting import to_json_value
from labrack_shared.jobs.backends import ExplainsEnds, JobBackend, LocalBackend, ServerBackend
from labrack_shared.jobs.handover import (
    end_own_part,
    hand_over,
    keep_inputs,
    record_unfinished_step,
    released_afterwards,
    renew_step,
)
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.programs import child_environment
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import write_record
from labrack_shared.workspace.job_inputs import JobInputs
from labrack_shared.workspace.job_lists import SessionJobs
from labrack_shared.workspace.jobs import FOR_A_PLACE, Job, JobRequest, JobSpec, JobState
from labrack_shared.workspace.workspaces import Workspaces

log = logging.getLogger(__name__)

IN_SERVER = JobRequest(entry="", arguments={}, backend="server", wait=False, key=None)
MAX_RESTARTS = 3
"""A job may itself be what brings labrack down."""
SHUTDOWN_SECONDS = 3
"""When a host or a container stops, a job's process may end this long before its server does."""
RESTARTED = "labrack was restarted while the job ran, and it ended without a result."
VANISHED = "The job's process ended without a result"
BEING_ADOPTED = "For its server."
"""Until its `JobPlace` says whether it runs, an adopted call must take no other's place."""
QUEUE = "queue"
"""The lock of all servers. Where both are needed, a server's own is taken first."""


class Scheduler:
    """A server's jobs. A tool can ask for it, to `submit` work that goes on beside its reply."""

    def __init__(
        self,
        server: str,
        workspaces: Workspaces,
        backends: Mapping[str, JobBackend],
        run_again: Callable[[Job], object],
    ) -> None:
        """`run_again` makes an adopted call anew, and ends it by `release` or `requeue`."""
        self._run_again = run_again
        self._settings, self._workspaces, self._server = workspaces.settings, workspaces, server
        self._active = workspaces.active_jobs
        self._in_server = ServerBackend()
        self._backends = dict(backends, local=LocalBackend(), server=self._in_server)
        self._kill_at: dict[str, float] = {}
        self._seen_alive: set[str] = set()
        self._lost_at: dict[str, float] = {}
        self._stopping = False
        # No call waits for those that outlived the server, so none will record their end.
        for job in self._active.of_server(server):
            with suppress(NotFound):
                workspaces.unaudited_jobs.add(job)

    def submit(self, call: Call, request: JobRequest, inputs: JobInputs | None = None) -> Job:
        """Queue a job, and start it if its user has a free place."""
        with released_afterwards(inputs or keep_inputs(call, request)) as inputs:
            call.files.quota.require()
            call.session.prepare()
            with self._active.locked(QUEUE):
                if not (job := self._with_same_key(call, request, inputs)):
                    self._require_room(call)
                    job = self._create(call, request, inputs)
                    self._active.add(job)
        if not request.wait:
            self._workspaces.unaudited_jobs.add(job)
        self.tick(call.caller.user_id)
        return job

    def adopt(self, call: Call, restartable: bool) -> Job:
        """Make a job of a call that is running in this server, until `release` or `requeue`."""
        arguments = to_json_value(call.step.arguments) if restartable else {}
        request = replace(IN_SERVER, arguments=arguments, restartable=restartable)
        call.session.prepare()  # It may wait for long, and the queue's lock is every user's.
        with self._active.locked(QUEUE):
            job = self._create(call, request, None)
            job.set_handle(self._in_server.start(job, (), {}))
            job.set_waiting(BEING_ADOPTED)
            self._active.add(job)
        return job

    def on_cancel(self, job: Job, cancel: Callable[[], object]) -> None:
        """Say what stops an adopted call."""
        self._in_server.cancels[job.id] = cancel
        self._kill_at.pop(job.id, None)  # A cancel that came first found nothing to stop.

    def release(self, job: Job) -> None:
        """An adopted call is over. Unless it has an outcome or was requeued, its job is lost."""
        self._in_server.release(job)

    def requeue(self, job: Job, call: Call, request: JobRequest, inputs: JobInputs | None) -> None:
        """Go on with an adopted call in a process of its own, under the same id."""
        with released_afterwards(inputs):
            call.files.quota.require()
            with self._active.locked(self._server), self._active.locked(QUEUE):
                self._require_room(call, apart_from=1)
                same = self._with_same_key(call, request, inputs)
                hand_over(call, job, None if same else inputs)
                job.requeue(replace(job.spec, request=request, same_as=same.id if same else None))
                self.release(job)
        end_own_part(call, job)

    def stop(self) -> None:
        """The server is stopping, so what becomes of its jobs is for the next one to decide."""
        self._stopping = True

    def tick(self, user: str = "*") -> None:
        """Bring this server's jobs up to date, or one user's. A restart needs nothing more."""
        with self._active.locked(self._server):
            queued = defaultdict[str, list[Job]](list)
            for job in self._active.of_server(self._server, user):
                try:
                    if self._watch(job):
                        queued[job.spec.caller.user_id].append(job)
                except Unavailable:
                    continue  # The backend cannot tell just now, which does not make a job lost.
                except NotFound:
                    self._forget(job)  # Its session was deleted.
            for jobs in queued.values():
                with unless_full(), suppress(NotFound):
                    self._give_places(sorted(jobs, key=lambda job: job.spec.created))

    def _give_places(self, jobs: list[Job]) -> None:
        """To one user's, in order."""
        for job in jobs:
            is_paused = job.started
            if self._stopping or not self._claim_place(job):
                return
            if not is_paused:
                self._start(job)

    def _watch(self, job: Job) -> bool:
        """Act on one job's state; True if it is waiting for a place."""
        spec = job.spec
        membership = spec.caller.membership
        if membership and not (job.cancel_requested or self._workspaces.sharing.holds(membership)):
            job.append_log("Its user's share of the session has ended, so the job is cancelled.\n")
            job.request_cancel()
        if spec.same_as:
            self._stand_for(job, SessionJobs(job.folder.parent).find(spec.same_as))
            return False
        if not (job.started or job.cancel_requested or job.finished):
            return True
        backend = self._backends.get(spec.request.backend) if job.started else None
        if backend and backend.alive(job):
            self._seen_alive.add(job.id)
            if job.cancel_requested:
                self._stop(job, backend)
                return False
            return backend is self._in_server and job.waiting == FOR_A_PLACE
        if backend and job.id not in self._lost_at:
            backend.kill(job)
        if job.cancel_requested and not job.finished:
            self._tidy_up(job, Cancelled("The job was cancelled."))
            job.finish("cancelled")
        if job.finished:
            self._forget(job)
            return False
        return not self._stopping and self._restart_or_lose(job, backend)

    def _restart_or_lose(self, job: Job, backend: JobBackend | None) -> bool:
        """For a job that has ended without an outcome. True if it is queued again."""
        spec, is_local, now = job.spec, isinstance(backend, LocalBackend), time.monotonic()
        if backend is self._in_server or (is_local and job.id not in self._seen_alive):
            if spec.request.restartable and spec.restarts < MAX_RESTARTS:
                job.append_log("labrack was restarted, so the job starts again.\n")
                renew_step(job)
                job.requeue(replace(spec, restarts=spec.restarts + 1))
                return True
            again = f" It had been started again {spec.restarts} times." if spec.restarts else ""
            self._lose(job, RESTARTED + again)
        elif isinstance(backend, ExplainsEnds) and (why := backend.end_reason(job)):
            self._fail(job, why)
        elif not is_local:
            self._lose(job, f"{VANISHED}: it was killed, ran out of memory or its host restarted.")
        elif now >= self._lost_at.setdefault(job.id, now + SHUTDOWN_SECONDS):
            self._lose(job, f"{VANISHED}: it was killed or ran out of memory.")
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

    def _lose(self, job: Job, why: str) -> None:
        other = current_caller.set(job.spec.caller)  # Log it under its own user.
        log.warning("Job %s is lost", job.id)
        current_caller.reset(other)
        self._fail(job, Unavailable(why, "Start it again."), "lost")

    def _fail(self, job: Job, why: LabrackError, state: JobState = "failed") -> None:
        self._tidy_up(job, why)
        job.finish(state, why)
        self._forget(job)

    def _tidy_up(self, job: Job, why: LabrackError) -> None:
        """Before a job gets an outcome that is not its own. After that its session may go."""
        if session := self._workspaces.by_id(job.mcp_session_id):
            record_unfinished_step(job, session, why)
        JobInputs(job.inputs_folder).release()

    def _claim_place(self, job: Job) -> bool:
        limit = self._settings.jobs.max_running
        with self._active.locked(QUEUE):
            unfinished = self._active.unfinished(user=job.spec.caller.user_id)
            running = (other for other in unfinished if other.started and not other.waiting)
            # Or a stream of later calls, which run without asking, would keep it waiting for ever.
            if sum(o.has_place or o.spec.created < job.spec.created for o in running) >= limit:
                return False
            if job.started:
                job.give_place()
            else:
                job.set_handle({})  # From here, only a restartable job can run twice.
        return True

    def _start(self, job: Job) -> None:
        command = [sys.executable, "-P", "-u", "-m", "labrack_shared.jobs.process", str(job.folder)]
        try:
            write_record(job.settings_file, self._settings.model_dump_json().encode(), sync=False)
            backend = self._backends[job.spec.request.backend]
            job.set_handle(backend.start(job, command, child_environment()))
            self._seen_alive.add(job.id)
            if backend is self._in_server:
                self._run_again(job)
        except (LabrackError, OSError, KeyError) as error:
            self._fail(job, explain(error))

    def _with_same_key(
        self, call: Call, request: JobRequest, inputs: JobInputs | None
    ) -> Job | None:
        # Not another member's, which runs with their lab folders and ends with their share.
        mine = {"user": call.caller.user_id, "session": call.session.id}
        for job in self._active.unfinished(**mine) if request.key else ():
            is_same = (job.spec.tool, job.spec.request.key) == (call.tool, request.key)
            if not is_same or job.cancel_requested or job.spec.same_as or job.id in self._lost_at:
                continue
            # A job that keeps no inputs reads the current ones.
            if not inputs or job.spec.request.files == "current":
                return job
            if inputs.same_as(JobInputs(job.inputs_folder)):
                return job
        return None

    def _require_room(self, call: Call, apart_from: int = 0) -> None:
        """For a job with a process. A call in a server was counted when it came."""
        limit = self._settings.jobs.max_running + self._settings.jobs.max_queued
        if len(self._active.unfinished(user=call.caller.user_id)) - apart_from >= limit:
            raise LimitExceeded(
                f"You have {limit} unfinished jobs, the limit.",
                "Wait for some to end, or cancel them with job_cancel.",
            )

    def _create(self, call: Call, request: JobRequest, inputs: JobInputs | None) -> Job:
        spec = JobSpec(call.tool, self._server, call.caller, request, time.time())
        job = call.workspace.jobs.create(spec)
        hand_over(call, job, inputs)
        return job

    def _forget(self, job: Job) -> None:
        JobInputs(job.inputs_folder).release()
        self._kill_at.pop(job.id, None)
        self._lost_at.pop(job.id, None)
        self._seen_alive.discard(job.id)
        self._active.remove(job)
