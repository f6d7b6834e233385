"""Two lists of jobs over all sessions, so that nothing has to read every job that there is."""

import fnmatch
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from labrack_shared.errors import Cancelled, NotFound
from labrack_shared.identity import Caller
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import locked, read_record, write_record
from labrack_shared.workspace.jobs import Job
from labrack_shared.workspace.layout import DataFolder, names_in

log = logging.getLogger(__name__)


class ActiveJobs:
    """The jobs that a scheduler still watches."""

    def __init__(self, data: DataFolder) -> None:
        self._data, self._folder = data, data.active_jobs
        self._folder.mkdir(mode=0o700, exist_ok=True)

    def locked(self, name: str) -> AbstractContextManager[None]:
        return locked(self._folder / f".{name}")

    def add(self, job: Job) -> None:
        name = f"{job.spec.server}.{job.spec.caller.user_id}.{job.mcp_session_id}.{job.id}"
        write_record(self._folder / name, b"")

    def remove(self, job: Job) -> None:
        for entry in self._entries(f"*.{job.id}"):
            (self._folder / entry).unlink(missing_ok=True)

    def of_server(self, server: str, user: str = "*") -> list[Job]:
        """Also those that have just ended, or whose session has been deleted."""
        return [_job_of(self._data, entry) for entry in self._entries(f"{server}.{user}.*")]

    def ids(self) -> set[str]:
        return {entry.rpartition(".")[2] for entry in names_in(self._folder)}

    def unfinished(self, *, user: str = "*", session: str = "*") -> list[Job]:
        """Over all servers, by `user_id` or `mcp_session_id`."""
        jobs = (_job_of(self._data, entry) for entry in self._entries(f"*.{user}.{session}.*"))
        return [job for job in jobs if job.exists and not job.finished]

    def of_members(self, mcp_session_id: str) -> list[Job]:
        """Their unfinished jobs on a shared session. A reader's are kept in their own."""
        found = []
        for job in self.unfinished():
            with suppress(NotFound):
                if (held := job.spec.caller.membership) and held.session == mcp_session_id:
                    found.append(job)
        return found

    def _entries(self, pattern: str) -> list[str]:
        return fnmatch.filter(names_in(self._folder), pattern)


@dataclass(frozen=True)
class JobEnd:
    job_id: str
    tool: str
    server: str
    caller: Caller
    outcome: str = Cancelled.code
    """`ok`, `lost`, or the code of its error. A job deleted before its end counts as cancelled."""
    seconds: float = 0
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
                end = JobEnd(job.id, spec.tool, spec.server, spec.caller)
                write_record(self._folder / f"{job.mcp_session_id}.{job.id}", asdict(end))

    def report(self, write: Callable[[JobEnd], object]) -> None:
        """Pass on each end that has come, once, however many processes ask. It blocks."""
        with locked(self._folder / ".lock"):
            for entry in self._folder.glob("[!.]*"):
                job = _job_of(self._data, entry.name)
                if job.finished or not job.exists:
                    with _set_aside_if_damaged(entry):
                        write(self._read(entry))
                        entry.unlink()

    def keep_outcomes(self, mcp_session_id: str) -> None:
        """Copy how a session's jobs ended, before their records are deleted."""
        with unless_full(), locked(self._folder / ".lock"):
            for entry in self._folder.glob(f"{mcp_session_id}.*"):
                with _set_aside_if_damaged(entry):
                    write_record(entry, asdict(self._read(entry)))

    def _read(self, entry: Path) -> JobEnd:
        job, end = _job_of(self._data, entry.name), read_record(entry) or {}
        end["caller"] = Caller.from_json(end["caller"])
        if outcome := job.outcome:
            state = outcome["state"]
            code = outcome["failure"]["error"]["code"] if state == "failed" else state
            end["outcome"] = "ok" if state == "succeeded" else code
            end["seconds"] = outcome["finished"] - job.spec.created
        return JobEnd(**end)


@contextmanager
def _set_aside_if_damaged(entry: Path) -> Iterator[None]:
    """One unreadable record must not hold up other jobs' ends, or a session's deletion."""
    try:
        yield
    except (ValueError, KeyError) as error:
        kept = entry.rename(entry.with_name(f".damaged-{entry.name}"))
        log.error("A job's record is damaged, so the audit lacks its end: %s (%r)", kept, error)


def _job_of(data: DataFolder, entry: str) -> Job:
    *_, session, job_id = entry.split(".")
    return Job(data.sessions / f"{session}/jobs/{job_id}")
