"""The one way into a session, for tools, jobs, the page, routes and links."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from labrack_shared.errors import LimitExceeded, NotFound
from labrack_shared.identity import ADDRESS, JOB_ID, MAX_NAME_LENGTH, Caller
from labrack_shared.paths import LAB, SESSIONS, other_session
from labrack_shared.settings import Settings
from labrack_shared.storage.ledger import EVERYTHING
from labrack_shared.storage.quota import Quota
from labrack_shared.storage.records import read_record
from labrack_shared.storage.usage import Usage
from labrack_shared.workspace.deleted_sessions import DeletedSession
from labrack_shared.workspace.holdings import usage_of
from labrack_shared.workspace.job_indexes import ActiveJobs, UnauditedJobs
from labrack_shared.workspace.jobs import Job
from labrack_shared.workspace.lab_folders import LabFolders
from labrack_shared.workspace.layout import DataFolder, names_in
from labrack_shared.workspace.open_marker import OpenMarker
from labrack_shared.workspace.people import People
from labrack_shared.workspace.reader_files import ReaderFiles, SessionMount, shared_mount
from labrack_shared.workspace.recorder import Recorder
from labrack_shared.workspace.retention import Retention
from labrack_shared.workspace.sessions import RECORD, Session, known_name
from labrack_shared.workspace.sharing import Sharing, Visible
from labrack_shared.workspace.stopping import stop_work
from labrack_shared.workspace.version_store import VersionStore
from labrack_shared.workspace.workspace import Workspace, require_role

OpenMode = Literal["read", "work", "write"]


class Workspaces:
    """Every user's sessions."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.data = data = DataFolder(settings.data_dir)
        self._uid = settings.files.uid if os.geteuid() == 0 else None
        self._usages: dict[str, Usage] = {}
        data.make()
        stores = (data.uploaded_files, data.sessions, data.versions, data.deleted_sessions)
        indexes = (data.users, data.open_sessions, data.usage, data.unmeasured)
        for folder in (*stores, *indexes, data.scratch):
            folder.mkdir(mode=0o700, exist_ok=True)
        self.active_jobs = ActiveJobs(data)
        self.unaudited_jobs = UnauditedJobs(data)
        self.people = People(data)
        self.sharing = Sharing(settings, self.people, self.by_id)

    def open(
        self,
        caller: Caller,
        need: OpenMode,
        *,
        tool: str = "",
        arguments: Mapping[str, Any] | None = None,
        create: bool = True,
    ) -> Workspace:
        """The session that the caller names: their own, or one that is shared with them.

        Args:
            need: `read` changes nothing: it makes no session, opens none and records no step.
                `work` may save results, which for a reader go to a session of their own, and makes
                a session only once it does. `write` is refused to a reader.
            tool: What the history calls the step, which has these `arguments`.
            create: Unless reading, make the session if it is new, and open it if it is closed.
        """
        caller = self.locate(caller)
        require_role(caller, "writer" if need == "write" else "reader")
        lab = LabFolders(self.settings, caller.groups)
        viewed, session, owner = self._sessions_for(caller, lab)
        step = Recorder(session, self.retention_of(session.user_id), caller, tool, arguments or {})
        marker = OpenMarker(self.data.open_sessions / caller.mcp_session_id)
        files, is_new = session.files, not viewed.exists
        if need != "read":
            viewed.require_settled()
            files = replace(files, watcher=step)
            session.opened_instance = session.instance
            if create and session.opened_instance is None:
                session.make = partial(self._make, owner, session)
                if need == "write":
                    session.prepare()
            elif create:
                session.marker.touch()
            if create and caller.membership:
                marker.touch()
        if shared := shared_mount(files):
            files = ReaderFiles.over(files, shared)
        return Workspace(caller, viewed, session, files, lab, step, marker, self.people, is_new)

    def locate(self, caller: Caller) -> Caller:
        """The caller with their membership, if they name another's session.

        One that they may not see looks like one that does not exist.
        """
        if caller.membership:
            found = caller if self.sharing.holds(caller.membership) else None
        elif not ADDRESS.fullmatch(caller.session_id) or self.by_id(caller.mcp_session_id):
            found = caller
        elif (found := self.sharing.locate(caller)) is None:
            deleted = (each.session.id for each in self.all_deleted(caller.user_id))
            found = caller if caller.mcp_session_id in deleted else None
        if found is None:
            message = f"No session {caller.session_id!r} is shared with you."
            raise NotFound(message, "session_list shows those that are.")
        return found

    def by_id(self, mcp_session_id: str) -> Session | None:
        """A session that exists, with no check of who is asking."""
        record = read_record(self.data.sessions / mcp_session_id / RECORD)
        return self.session_of(record["user_id"], mcp_session_id) if record else None

    def visible_to(self, caller: Caller) -> list[Visible]:
        """The caller's sessions, and those that are shared with them."""
        return _as_owner(self.sessions_of(caller.user_id)) + self.sharing.shared_with(caller)

    def names_visible_to(self, caller: Caller) -> list[str]:
        """Like `visible_to`, but quicker: after a crash it may name one that was being deleted."""
        ids = names_in(self.data.users / caller.user_id)
        own = (known_name(id_) or self.session_of(caller.user_id, id_).name for id_ in ids)
        return [*filter(None, own), *(each.name for each in self.sharing.shared_with(caller))]

    def find_job(self, caller: Caller, job_id: str) -> tuple[Job, Visible] | None:
        """A job by its id alone, in any session that the caller may see."""
        if not JOB_ID.fullmatch(job_id):
            return None
        folder, own = str(self.data.sessions), names_in(self.data.users / caller.user_id)
        found = (id_ for id_ in own if os.access(f"{folder}/{id_}/jobs/{job_id}", os.F_OK))
        holders = _as_owner(self.session_of(caller.user_id, id_) for id_ in found)
        for visible in holders or self.sharing.shared_with(caller):
            with suppress(NotFound):
                return visible.session.jobs.find(job_id), visible
        return None

    def user_ids(self) -> list[str]:
        return names_in(self.data.users)

    def sessions_of(self, user_id: str) -> list[Session]:
        store, ids = self.versions_of(user_id), names_in(self.data.users / user_id)
        return [self._session(self.data, user_id, id_, store) for id_ in ids]

    def quota(self, user_id: str, session: str = EVERYTHING) -> Quota:
        """For writing to the session with this id."""
        usage = self._usages.get(user_id) or usage_of(self.data, user_id)
        return Quota(self.settings.files.quota, self._usages.setdefault(user_id, usage), session)

    async def stop_work(self, sessions: Sequence[Session], to_be: str = "deleted") -> int:
        """Before sessions are deleted, purged or passed on. Gives the number of cancelled jobs."""
        return await stop_work(self.active_jobs, sessions, self.settings.jobs.stop_seconds, to_be)

    def deleted_sessions_of(self, user_id: str) -> list[DeletedSession]:
        """Those that can be brought back, latest first."""
        cutoff = self.settings.versions.cutoff()
        return [d for d in self.all_deleted(user_id) if d.deleted_at >= cutoff and d.session.exists]

    def versions_of(self, user_id: str) -> VersionStore:
        return VersionStore(self.data.versions / user_id, self.settings.versions)

    def _sessions_for(self, caller: Caller, lab: LabFolders) -> tuple[Session, Session, Caller]:
        """`Workspace.viewed`, `Workspace.session`, and the caller as they would make the latter."""
        membership = caller.membership
        viewed = self.by_id(membership.session) if membership else None
        if viewed is None and membership:
            raise NotFound("The session has just been deleted.")
        viewed = viewed or self.session_of(caller.user_id, caller.mcp_session_id)
        viewed.files = replace(viewed.files, mounts={LAB: lab})
        if caller.role == "writer":
            viewed.opened_as = membership
            viewed.files = replace(viewed.files, quota=viewed.files.quota.of_owner())
        if caller.role != "reader":
            return viewed, viewed, caller
        owner = replace(caller, session_id=results_name(caller.session_id), membership=None)
        own = self.session_of(owner.user_id, owner.mcp_session_id)
        shared = SessionMount(viewed, other_session(caller.session_id))
        own.files = replace(own.files, mounts={LAB: lab, SESSIONS: shared})
        return viewed, own, owner

    def _make(self, owner: Caller, session: Session) -> None:
        if not session.exists:
            if owner.membership:
                raise NotFound("The session has just been deleted.")
            with session.store.locked():  # Not amid a deletion or a restore of that name.
                self.register(session)
                session.create(owner)
        session.opened_instance = session.instance
        session.marker.touch()
        session.running.catch_up()

    def session_of(self, user_id: str, id_: str, data: DataFolder | None = None) -> Session:
        return self._session(data or self.data, user_id, id_, self.versions_of(user_id))

    def _session(self, data: DataFolder, user_id: str, id_: str, store: VersionStore) -> Session:
        siblings = partial(self.stored_sessions_of, user_id)
        return Session(data, user_id, id_, self.quota(user_id, id_), store, self._uid, siblings)

    def stored_sessions_of(self, user_id: str) -> Iterator[Session]:
        """With the deleted ones."""
        yield from self.sessions_of(user_id)
        yield from (deleted.session for deleted in self.all_deleted(user_id))

    def deleted_session(self, user_id: str, name: str) -> DeletedSession:
        folder = self.data.deleted_sessions / user_id / name
        session = self.session_of(user_id, name.partition(".")[2], DataFolder(folder))
        return DeletedSession(folder, session)

    def all_deleted(self, user_id: str) -> list[DeletedSession]:
        names = sorted(names_in(self.data.deleted_sessions / user_id), reverse=True)
        return [self.deleted_session(user_id, name) for name in names]

    def retention_of(self, user_id: str) -> Retention:
        sessions, deleted = partial(self.sessions_of, user_id), partial(self.all_deleted, user_id)
        return Retention(self.versions_of(user_id), sessions, deleted)

    def register(self, session: Session) -> None:
        """List a new session as its owner's, unless they have too many."""
        index = self.data.users / session.user_id
        limit = self.settings.sessions.max_per_user
        if len({*names_in(index), session.id}) > limit:
            raise LimitExceeded(
                f"You have {limit} sessions, which is the limit.",
                "Remove one with session_close(delete_files=true).",
            )
        index.mkdir(exist_ok=True)
        (index / session.id).touch()

    def unregister(self, session: Session) -> None:
        (self.data.users / session.user_id / session.id).unlink(missing_ok=True)


def _as_owner(sessions: Iterable[Session]) -> list[Visible]:
    named = ((session, session.name) for session in sessions)
    return [Visible(session, name, "owner") for session, name in named if name is not None]


def results_name(address: str) -> str:
    """Of the session that takes what a reader makes from the one at this address."""
    name = f"results of {address}"
    if len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{name[: MAX_NAME_LENGTH - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
