"""A job's record: a folder of small files, each with one writer, from which its state follows.

    job.json       what to run, and for whom       the submitting server
    step.json      the call's history so far       that server
    inputs/        its files as they were then     that server, which removes them at the end
    handed_out     its caller has been told of it  that server
    settings.json  the settings for its process    that server, when the job starts
    handle.json    how the backend finds it again  that server, when the job starts
    alive          locked while it runs            the job, on the local backends
    waiting        what it waits for, once started that server
    placed         its code was given a place      that server
    progress.json  how far it is                   the job
    log            its output                      the job
    cancel         a request to stop               any server
    outcome.json   how it ended                    whoever gets there first

So any process that sees the data folder, on whatever host, can report on a job and cancel it.
"""

import asyncio
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, cast

from labrack_shared.errors import LabrackError, NotFound
from labrack_shared.formatting import timestamp, to_json_value
from labrack_shared.identity import Caller
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import read_record, write_record
from labrack_shared.terminal_text import last_state

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled", "lost"]
FileView = Literal["submitted", "only_submitted", "current"]
JobEnding = dict[str, Any] | LabrackError | None
UNFINISHED = ("queued", "running")
FOR_A_PLACE = "For one of its user's running jobs to end."
LOG_TAIL_BYTES = 1500
POLL_SECONDS = 0.05, 0.25
"""The shortest and the longest: a job that has run long is looked at less often."""


@dataclass(frozen=True)
class JobRequest:
    """What `as_job` returns."""

    entry: str
    arguments: dict[str, Any]
    backend: str
    wait: bool
    key: str | None
    files: FileView = "current"
    restartable: bool = False


@dataclass(frozen=True)
class JobSpec:
    tool: str
    server: str
    caller: Caller
    request: JobRequest
    created: float
    same_as: str | None = None
    """An earlier job with the same key. This one runs nothing, and ends as that one does."""
    restarts: int = 0
    """How often it has been started again after ending with labrack."""


class Job:
    """One job, as its folder describes it at each moment."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self.mcp_session_id = folder.parent.parent.name
        self.log_file = folder / "log"
        self.settings_file = folder / "settings.json"
        self.step_file = folder / "step.json"
        self.inputs_folder = folder / "inputs"
        self.alive_file = folder / "alive"
        self.debug_file = folder / "debug.log"

    @cached_property
    def spec(self) -> JobSpec:
        record = read_record(self.folder / "job.json")
        if record is None:
            raise no_such_job(self.id)
        record["caller"] = Caller.from_json(record["caller"])
        record["request"] = JobRequest(**record["request"])
        return JobSpec(**record)

    @property
    def work_folder(self) -> Path:
        """A private folder that outlasts the job, until `session_close`."""
        folder = self.folder / "work"
        folder.mkdir(exist_ok=True)
        return folder

    @property
    def state(self) -> JobState:
        if outcome := self.outcome:
            return cast(JobState, outcome["state"])
        return "queued" if self.waiting else "running"

    @property
    def waiting(self) -> str | None:
        """What an unfinished job waits for. While it does, it holds none of its user's places."""
        working = self._working_job
        with suppress(FileNotFoundError):
            return (working.folder / "waiting").read_text("utf-8")
        return None if working.started else FOR_A_PLACE

    @property
    def _working_job(self) -> "Job":
        """The job whose process does this one's work: usually itself."""
        same_as = self.spec.same_as if self.exists else None
        return Job(self.folder.with_name(same_as)) if same_as else self

    @property
    def exists(self) -> bool:
        """False once its session has been deleted."""
        return (self.folder / "job.json").exists()

    @property
    def started(self) -> bool:
        return (self.folder / "handle.json").exists()

    @property
    def finished(self) -> bool:
        return (self.folder / "outcome.json").exists()

    @property
    def handle(self) -> dict[str, Any]:
        return read_record(self.folder / "handle.json") or {}

    @property
    def outcome(self) -> dict[str, Any] | None:
        return read_record(self.folder / "outcome.json")

    @property
    def progress(self) -> dict[str, Any] | None:
        return read_record(self._working_job.folder / "progress.json")

    @property
    def cancel_requested(self) -> bool:
        return (self.folder / "cancel").exists()

    def set_spec(self, spec: JobSpec) -> None:
        write_record(self.folder / "job.json", asdict(spec))
        self.spec = spec

    def requeue(self, spec: JobSpec) -> None:
        """Make a job that has started a queued one, to do other work or the same again."""
        self.set_spec(spec)  # First: after a crash between the two, the old work is not run again.
        (self.folder / "handle.json").unlink()
        self.set_waiting(None)

    def set_waiting(self, reason: str | None) -> None:
        """For a job that has started."""
        if reason is None:
            (self.folder / "waiting").unlink(missing_ok=True)
        else:
            write_record(self.folder / "waiting", reason.encode(), sync=False)

    def give_place(self) -> None:
        """To code that was paused for want of one."""
        (self.folder / "placed").touch()
        self.set_waiting(None)

    @property
    def has_place(self) -> bool:
        """For one that runs. A call that cannot be paused runs without having been given one."""
        return self.spec.request.backend != "server" or (self.folder / "placed").exists()

    def mark_handed_out(self) -> bool:
        """Note that a caller knows of the job. True the first time."""
        return write_record(self.folder / "handed_out", b"", replace=False, sync=False)

    def set_handle(self, handle: dict[str, Any]) -> None:
        write_record(self.folder / "handle.json", {**handle, "started": time.time()})

    def set_progress(self, progress: dict[str, Any]) -> None:
        with unless_full():
            write_record(self.folder / "progress.json", progress, sync=False)

    def append_log(self, text: str) -> None:
        with unless_full(), self.log_file.open("a", encoding="utf-8", errors="replace") as log:
            log.write(text)

    def request_cancel(self) -> None:
        (self.folder / "cancel").touch()

    def finish(
        self, state: JobState, ending: JobEnding = None, images: Sequence[object] = ()
    ) -> None:
        """Record the end, with the result or the error, unless an end is recorded already."""
        outcome: dict[str, Any] = {"state": state, "finished": time.time(), "images": list(images)}
        if isinstance(ending, LabrackError):
            outcome["failure"] = to_json_value(ending.as_json())
        elif ending is not None:
            outcome["result"] = ending
        write_record(self.folder / "outcome.json", outcome, replace=False)

    def finish_as(self, other: "Job") -> None:
        """End with the outcome of a job that has ended."""
        outcome = (other.outcome or {}) | {"finished": time.time()}
        write_record(self.folder / "outcome.json", outcome, replace=False)

    def summary(self) -> dict[str, Any]:
        outcome = self.outcome or {}
        started, finished = self._working_job.handle.get("started"), outcome.get("finished")
        times = {"created_at": self.spec.created, "started_at": started, "finished_at": finished}
        state = outcome.get("state") or ("running" if started and not self.waiting else "queued")
        known = {name: timestamp(moment) for name, moment in times.items() if moment}
        return {"job_id": self.id, "tool": self.spec.tool, "state": state, **known}

    def status(self) -> dict[str, Any]:
        """As `job_status` gives it."""
        status = self.summary()  # First, so that the log of a job that has ended is whole.
        if progress := self.progress:
            status["progress"] = progress
        if tail := self.log_tail()[0]:
            status["log_tail"] = tail
        if status["state"] == "queued":
            status["waiting"] = self.waiting or FOR_A_PLACE
        if status["state"] in UNFINISHED:
            return status | ({"cancel_requested": True} if self.cancel_requested else {})
        outcome = self.outcome or {}
        if "result" in outcome:
            status["result"] = outcome["result"]
        return {**outcome.get("failure", {}), **status}

    def reference(self) -> dict[str, Any]:
        """What a tool answers with, in place of a result."""
        progress = {"progress": told} if (told := self.progress) else {}
        state = self.state
        waiting = {"waiting": self.waiting or FOR_A_PLACE} if state == "queued" else {}
        next_step = "Call job_status with this job_id for the result."
        return {"job_id": self.id, "state": state, **progress, **waiting, "next_step": next_step}

    async def wait(self, seconds: float) -> None:
        """Return when the job has ended, or after `seconds`."""
        deadline, (shortest, longest) = time.monotonic() + seconds, POLL_SECONDS
        with suppress(NotFound):  # Its session was deleted.
            while not self.finished and (left := deadline - time.monotonic()) > 0:
                age = time.time() - self.spec.created
                await asyncio.sleep(min(max(age / 50, shortest), longest, left))

    def log_tail(self, size: int = LOG_TAIL_BYTES) -> tuple[str, int]:
        """The end of the log, and how many bytes come before it."""
        with suppress(FileNotFoundError), self._working_job.log_file.open("rb") as log:
            skipped = log.seek(max(0, os.fstat(log.fileno()).st_size - size))
            return last_state(log.read(size).decode(errors="replace")), skipped
        return "", 0


def no_such_job(job_id: str) -> NotFound:
    return NotFound(f"There is no job {job_id[:40]!r}.", "job_list shows a session's jobs.")
