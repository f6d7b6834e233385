"""The jobs of a session, and listing them without reading each.

`jobs.index` has a line for each job. It is made from the jobs' folders whenever it is older than
the folder that holds them, so it follows a crash, a restore or an upgrade.
"""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from labrack_shared.errors import NotFound
from labrack_shared.identity import JOB_ID
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import append_lines, locked, write_record
from labrack_shared.workspace.jobs import Job, JobSpec, no_such_job

BY_MEMBER = " member"


@dataclass(frozen=True)
class JobList:
    """Newest first. A job's record is read only when it is reached."""

    _lines: list[tuple[str, Path]]

    @classmethod
    def merged(cls, lists: Iterable["JobList"]) -> "JobList":
        return cls(sorted((line for each in lists for line in each._lines), reverse=True))

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[Job]:
        jobs = (Job(folder / _id_in(line)) for line, folder in self._lines)
        return (job for job in jobs if job.exists)

    def __getitem__(self, part: slice) -> "JobList":
        return JobList(self._lines[part])

    def by_members(self) -> "JobList":
        """Those that were run on another user's session."""
        return JobList([pair for pair in self._lines if pair[0].endswith(BY_MEMBER)])

    def with_first(self, ids: set[str]) -> "JobList":
        return JobList(sorted(self._lines, key=lambda pair: _id_in(pair[0]) not in ids))


class SessionJobs:
    """The jobs of one session."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index = folder.with_suffix(".index")

    def create(self, spec: JobSpec) -> Job:
        job = Job(self._folder / f"job_{secrets.token_hex(6)}")
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._locked():
            self._rebuild_if_stale()
            job.folder.mkdir()
            job.set_spec(spec)
            append_lines(str(self._index), f"{_line_of(job)}\n".encode())
        return job

    def find(self, job_id: str) -> Job:
        """Another session's job looks like one that does not exist."""
        if not JOB_ID.fullmatch(job_id) or not (job := Job(self._folder / job_id)).exists:
            raise no_such_job(job_id)
        return job

    def all(self) -> JobList:
        return JobList([(line, self._folder) for line in sorted(self._lines(), reverse=True)])

    def _lines(self) -> list[str]:
        with suppress(FileNotFoundError), unless_full():
            if self._is_stale():
                with self._locked():
                    self._rebuild_if_stale()
            *lines, torn = self._index.read_text().split("\n")
            if not torn:
                return lines
        return self._scan()

    def _is_stale(self) -> bool:
        changed = self._folder.stat().st_mtime_ns
        with suppress(FileNotFoundError), self._index.open("rb") as index:
            size = index.seek(0, 2)
            index.seek(max(size - 1, 0))
            return self._index.stat().st_mtime_ns < changed or index.read() != b"\n"
        return True

    def _rebuild_if_stale(self) -> None:
        if self._is_stale():
            write_record(self._index, "".join(f"{line}\n" for line in self._scan()).encode())

    def _scan(self) -> list[str]:
        lines = []
        for record in self._folder.glob("*/job.json"):
            with suppress(NotFound):
                lines.append(_line_of(Job(record.parent)))
        return lines

    def _locked(self) -> AbstractContextManager[None]:
        return locked(self._folder.with_suffix(".lock"))


def _line_of(job: Job) -> str:
    """Lines sort by time."""
    return f"{job.spec.created:018.6f} {job.id}{BY_MEMBER if job.spec.caller.membership else ''}"


def _id_in(line: str) -> str:
    return line.split()[1]
