"""A session as one caller has opened it."""

from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Self

from labrack_shared.errors import Forbidden, LabrackError, NotFound
from labrack_shared.files import SessionFiles
from labrack_shared.identity import Caller, Role, includes
from labrack_shared.paths import OWN, normal_path, split_mount
from labrack_shared.workspace.job_lists import JobList, SessionJobs
from labrack_shared.workspace.jobs import Job
from labrack_shared.workspace.lab_folders import LabFolders
from labrack_shared.workspace.open_marker import OpenMarker
from labrack_shared.workspace.people import People
from labrack_shared.workspace.recorder import Recorder
from labrack_shared.workspace.running_work import RunningWork
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import StepLog


@dataclass(frozen=True)
class Workspace:
    """Leaving its `async with` block records the step."""

    caller: Caller
    """With their `membership`, if the session is another's."""
    viewed: Session
    """The session that the caller has named, whose files, history, index and packages they see."""
    session: Session
    """Where their results, steps and jobs go. For a reader it is their own; else it is `viewed`."""
    files: SessionFiles
    lab: LabFolders
    step: Recorder
    """What is being done through `files`, for the history."""
    marker: OpenMarker
    """Whether the session is open for this caller."""
    people: People
    is_new: bool
    """No session had the name when it was opened."""

    @property
    def role(self) -> Role:
        return self.caller.role

    @property
    def jobs(self) -> SessionJobs:
        return self.session.jobs

    @property
    def history(self) -> StepLog:
        return self.session.history

    def require(self, role: Role) -> None:
        require_role(self.caller, role)

    def holder_of(self, path: str) -> tuple[Session, str]:
        """The session that has a path's history and versions, and what the path is there."""
        mount, parts = split_mount(path)
        if mount == OWN and self.role == "reader":
            return self.session, "/".join(parts)
        return self.viewed, normal_path(path)

    def folder_on_disk(self, session: Session) -> str | None:
        """Where one of the caller's sessions has its files, if labrack runs on their machine."""
        is_told = self.lab.is_on_own_machine and session.user_id == self.caller.user_id
        return str(session.files.root) if is_told else None

    def all_jobs(self) -> JobList:
        """The session's, and those that a reader has run on it."""
        jobs = self.viewed.jobs.all()
        if self.role == "reader":
            return JobList.merged([jobs, self.session.jobs.all().by_members()])
        return jobs

    def find_job(self, job_id: str) -> Job:
        """One of the session's jobs, or of those that are kept with a reader's results."""
        with suppress(NotFound):
            return self.session.jobs.find(job_id)
        return self.viewed.jobs.find(job_id)

    def withholds(self, job: Job) -> str | None:
        """Why the caller sees only a job's state, if so."""
        if job.spec.caller.user_id == self.caller.user_id or may_see_reply(self.lab, job):
            return None
        return "Its result and log are not shown, since its user has lab folders that you have not."

    @contextmanager
    def at_work(self, *, as_interpreter: bool = False) -> Iterator[None]:
        """Whoever deletes the session, or takes the caller's share back, waits for this block."""
        sessions = {self.session.id: self.session, self.viewed.id: self.viewed}.values()
        works: list[RunningWork] = [
            s.interpreters if as_interpreter else s.running for s in sessions
        ]
        if membership := self.caller.membership:
            works.append(self.viewed.members.work_of(membership))
            works.append(self.people.work_of(self.caller.user_id))
        with ExitStack() as stack:
            for work in works:
                stack.enter_context(work.joined())
            yield

    def permit(self) -> tuple[Hashable, ...]:
        """Values that hold until the caller's work here must stop. None: no session yet."""
        own = (self.people.permit(self.caller.user_id), self.session.running.permit())
        if membership := self.caller.membership:
            return (*own, self.viewed.running.permit(), self.viewed.members.holds(membership))
        return own

    def must_stop(self, permit: tuple[Hashable, ...]) -> bool:
        """Whether the session or the caller's access has ended since they had this `permit`."""
        now = self.permit()
        made_since = (permit[0], permit[1] or self.session.running.first_permit, *permit[2:])
        pairs = zip(made_since, now, strict=True)
        return now[-1] is False or any(was is not None and was != is_ for was, is_ in pairs)

    def was_revoked_since(self, moment: float) -> bool:
        """Whether an administrator has ended the caller's access since then."""
        return self.people.permit(self.caller.user_id) > moment * 1e9

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        await self.step.finish_async(error.as_json() if isinstance(error, LabrackError) else None)


def may_see_reply(lab: LabFolders, job: Job) -> bool:
    """A call that is a job only by being slow has a reply that was meant for its caller alone.

    Which lab files that shows cannot be known: code may print what it read long before.
    """
    return bool(job.spec.request.entry) or lab.includes_those_of(job.spec.caller.groups)


def require_role(caller: Caller, role: Role) -> None:
    if includes(caller.role, role):
        return
    if role == "owner":
        raise Forbidden(f"Only the owner of {caller.session_id!r} may do that.", "Ask them.")
    raise Forbidden(
        f"You are a reader of {caller.session_id!r}, and that would change it.",
        "Ask its owner to make you a writer, or file_copy its files to a session of your own.",
    )
