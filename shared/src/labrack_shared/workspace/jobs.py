"""A job's record: a folder of small files, each with one writer, from which its state follows.

    job.json       what to run, and for whom       the submitting server, once
    step.json      the call's history so far       that server, once
    handle.json    how the backend finds it again  that server, when the job starts
    progress.json  how far it is                   the job
    log            its output                      the job
    cancel         a request to stop               any server
    outcome.json   how it ended                    whoever gets there first

So any process that sees the data folder, on whatever host, can report on a job and cancel it.
"""

import os
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from labrack_shared.errors import LabrackError, NotFound
from labrack_shared.formatting import timestamp, to_json_value
from labrack_shared.identity import Caller
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import read_record, write_record
from labrack_shared.workspace.sessions import Session

State = Literal["queued", "running", "succeeded", "failed", "cancelled", "lost"]
JOB_ID = re.compile(r"job_[0-9a-f]{12}")
LOG_TAIL_BYTES = 1500


@dataclass(frozen=True)
class JobRequest:
    entry: str
    arguments: dict[str, Any]
    backend: str
    wait: bool
    key: str | None


def as_job(
    function: Callable[..., object],
    arguments: dict[str, Any],
    *,
    backend: str = "local",
    wait: bool = True,
    key: str | None = None,
) -> JobRequest:
    """What a tool returns to have `function(call, **arguments)` run in a process of its own.

    The function must be importable, and its arguments are stored as JSON and restored by their
    annotations. With `wait`, a job that ends in time answers as if the tool had done the work.
    While a job with the same `key` is unfinished in the session, that one is reused.
    """
    entry = f"{function.__module__}:{function.__qualname__}"
    return JobRequest(entry, to_json_value(arguments), backend, wait, key)


@dataclass(frozen=True)
class Spec:
    tool: str
    server: str
    caller: Caller
    request: JobRequest
    created: float


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self.log_file = folder / "log"
        self.settings_file = folder / "settings.json"
        self.step_file = folder / "step.json"

    @classmethod
    def create(
        cls, session: Session, tool: str, server: str, caller: Caller, request: JobRequest
    ) -> Self:
        job = cls(session.state / "jobs" / f"job_{secrets.token_hex(6)}")
        job.folder.mkdir(parents=True)
        spec = Spec(tool, server, caller, request, time.time())
        write_record(job.folder / "job.json", asdict(spec))
        return job

    @cached_property
    def spec(self) -> Spec:
        record = read_record(self.folder / "job.json")
        if record is None:
            raise _no_such_job(self.id)
        caller = Caller(**record["caller"] | {"groups": tuple(record["caller"]["groups"])})
        return Spec(
            record["tool"],
            record["server"],
            caller,
            JobRequest(**record["request"]),
            record["created"],
        )

    @property
    def workspace(self) -> Path:
        """A private folder that outlasts the job, until `session_close`."""
        folder = self.folder / "work"
        folder.mkdir(exist_ok=True)
        return folder

    @property
    def state(self) -> State:
        if outcome := self.outcome:
            state: State = outcome["state"]
            return state
        return "running" if self.started else "queued"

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
        return read_record(self.folder / "progress.json")

    @property
    def cancel_requested(self) -> bool:
        return (self.folder / "cancel").exists()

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
        self,
        state: State,
        ending: dict[str, Any] | LabrackError | None = None,
        images: list[dict[str, str]] | None = None,
    ) -> None:
        """Record the end, with the result or the error, unless an end is recorded already."""
        outcome: dict[str, Any] = {"state": state, "finished": time.time(), "images": images or []}
        if isinstance(ending, LabrackError):
            outcome["failure"] = to_json_value(ending.as_json())
        elif ending is not None:
            outcome["result"] = ending
        write_record(self.folder / "outcome.json", outcome, replace=False)

    def summary(self) -> dict[str, Any]:
        outcome = self.outcome or {}
        times = {
            "created_at": self.spec.created,
            "started_at": self.handle.get("started"),
            "finished_at": outcome.get("finished"),
        }
        return {
            "job_id": self.id,
            "tool": self.spec.tool,
            "state": outcome.get("state") or ("running" if times["started_at"] else "queued"),
            **{name: timestamp(moment) for name, moment in times.items() if moment},
        }

    def log_tail(self) -> str:
        try:
            with self.log_file.open("rb") as log:
                log.seek(max(0, os.fstat(log.fileno()).st_size - LOG_TAIL_BYTES))
                return log.read(LOG_TAIL_BYTES).decode(errors="replace")
        except FileNotFoundError:
            return ""


def find_job(session: Session, job_id: str) -> Job:
    """A job of this session. Another session's job looks like one that does not exist."""
    folder = session.state / "jobs" / job_id
    if not JOB_ID.fullmatch(job_id) or not (folder / "job.json").exists():
        raise _no_such_job(job_id)
    return Job(folder)


def jobs_of(session: Session) -> list[Job]:
    """A session's jobs, newest first."""
    jobs = [Job(record.parent) for record in session.state.glob("jobs/*/job.json")]
    return sorted(jobs, key=lambda job: job.spec.created, reverse=True)


def _no_such_job(job_id: str) -> NotFound:
    return NotFound(
        f"There is no job {job_id[:40]!r} in this session.",
        "job_list shows this session's jobs; pass `session` if it was started in another.",
    )
