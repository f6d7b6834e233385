"""Two lists of jobs over all sessions, so that nothing has to read every job that there is."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from labrack_shared.errors import Cancelled
from labrack_shared.identity import Caller
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import locked, read_record, write_record
from labrack_shared.workspace.jobs import Job
from labrack_shared.workspace.layout import DataFolder


class ActiveJobs:
    """The jobs that a scheduler still watches."""

    def __init__(self, data: DataFolder) -> None:
        self._data, self._folder = data, data.active_jobs
        self._folder.mkdir(mode=0o700, exist_ok=True)

    def locked(self, name: str) -> AbstractContextManager[None]:
        return locked(self._folder / f".{name}")

    def add(self, job: Job) -> None:
        caller = job.spec.caller
        name = f"{job.spec.server}.{caller.user_id}.{caller.mcp_session_id}.{job.id}"
        write_record(self._folder / name, b"")

    def remove(self, job: Job) -> None:
        for entry in self._folder.glob(f"*.{job.id}"):
            entry.unlink(missing_ok=True)

    def of_server(self, server: str) -> list[Job]:
        """Also those that have just ended, or whose session has been deleted."""
        return [_job_of(self._data, entry) for entry in self._folder.glob(f"{server}.*")]

    def unfinished(self, *, user: str = "*", session: str = "*") -> list[Job]:
        """Over all servers, by `user_id` or `mcp_session_id`."""
        jobs = (_job_of(self._data, entry) for entry in self._folder.glob(f"*.{user}.{session}.*"))
        return [job for job in jobs if job.exists and not job.finished]


@dataclass(frozen=True)
class JobEnd:
    job_id: str
    tool: str
    caller: Caller
    outcome: str
    """`ok`, `lost`, or the code of its error."""
    seconds: float
    """From its submission to its end."""


class UnauditedJobs:
    """The jobs that a caller was given in place of a result, until the audit has their end.

    A job that ends within its call is not here: the call's own record says how it ended.
    """

    def __init__(self, data: DataFolder) -> None:
        self._data, self._folder = data, data.unaudited_jobs
        self._folder.mkdir(mode=0o700, exist_ok=True)

    def add(self, job: Job) -> None:
        spec = job.spec
        with unless_full():  # The caller must still learn of the job.
            if job.mark_handed_out():
                record = {"tool": spec.tool, "caller": asdict(spec.caller), "created": spec.created}
                write_record(self._folder / f"{spec.caller.mcp_session_id}.{job.id}", record)

    def report(self, write: Callable[[JobEnd], object]) -> None:
        """Pass on each end that has come, once, however many processes ask. It blocks."""
        with locked(self._folder / ".lock"):
            for entry in self._folder.glob("[!.]*"):
                job = _job_of(self._data, entry)
                if (job.finished or not job.exists) and (record := read_record(entry)):
                    record |= _end_of(job, record)
                    caller = Caller.from_json(record["caller"])
                    outcome = record.get("outcome", Cancelled.code)  # Deleted while unfinished.
                    write(JobEnd(job.id, record["tool"], caller, outcome, record.get("seconds", 0)))
                    entry.unlink()

    def keep_outcomes(self, mcp_session_id: str) -> None:
        """Copy how a session's jobs ended, before their records are deleted."""
        with unless_full(), locked(self._folder / ".lock"):
            for entry in self._folder.glob(f"{mcp_session_id}.*"):
                if record := read_record(entry):
                    write_record(entry, record | _end_of(_job_of(self._data, entry), record))


def _end_of(job: Job, record: dict[str, Any]) -> dict[str, Any]:
    if (outcome := job.outcome) is None:
        return {}
    state = outcome["state"]
    code = outcome["failure"]["error"]["code"] if state == "failed" else state
    seconds = outcome["finished"] - record["created"]
    return {"outcome": "ok" if state == "succeeded" else code, "seconds": seconds}


def _job_of(data: DataFolder, entry: Path) -> Job:
    *_, session, job_id = entry.name.split(".")
    return Job(data.sessions / session / "jobs" / job_id)
