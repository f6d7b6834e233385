"""The one way into a session, for tools, jobs, the page, routes and links."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from labrack_shared.errors import LabrackError, LimitExceeded
from labrack_shared.files import SessionFiles
from labrack_shared.identity import Caller
from labrack_shared.settings import Settings
from labrack_shared.storage.quota import Quota
from labrack_shared.workspace.job_indexes import ActiveJobs, UnauditedJobs
from labrack_shared.workspace.jobs import SessionJobs
from labrack_shared.workspace.layout import DataFolder
from labrack_shared.workspace.recorder import Recorder
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import StepLog

OpenMode = Literal["read", "write"]


@dataclass(frozen=True)
class Workspace:
    """A session as one caller has opened it. Leaving its `async with` block records the step."""

    session: Session
    files: SessionFiles
    step: Recorder
    """What is being done through `files`, for the history."""

    @property
    def jobs(self) -> SessionJobs:
        return self.session.jobs

    @property
    def history(self) -> StepLog:
        return self.session.history

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        await self.step.finish_async(error.as_json() if isinstance(error, LabrackError) else None)


class Workspaces:
    """Every user's sessions."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._data = data = DataFolder(settings.data_dir)
        self._uid = settings.files.uid if os.geteuid() == 0 else None
        self._quotas: dict[str, Quota] = {}
        data.make()
        for folder in (data.uploaded_files, data.sessions, data.users, data.open_sessions):
            folder.mkdir(mode=0o700, exist_ok=True)
        self.active_jobs = ActiveJobs(data)
        self.unaudited_jobs = UnauditedJobs(data)

    def open(
        self,
        caller: Caller,
        need: OpenMode,
        *,
        tool: str = "",
        arguments: Mapping[str, Any] | None = None,
        create: bool = True,
    ) -> Workspace:
        """The session that the caller names. Its id derives from who they are, so it is theirs.

        Args:
            need: Reading changes nothing: it makes no session, opens none and records no step.
            tool: What the history calls the step, which has these `arguments`.
            create: To write, make the session if it is new, and open it if it is closed.
        """
        session = self._session(caller.user_id, caller.mcp_session_id)
        step = Recorder(session, caller, tool, arguments or {})
        if need == "read":
            return Workspace(session, session.files, step)
        if create:
            if not session.exists:
                self._create(caller, session)
            session.touch()
        return Workspace(session, replace(session.files, watcher=step), step)

    def user_ids(self) -> list[str]:
        return _names(self._data.users)

    def sessions_of(self, user_id: str) -> list[Session]:
        return [self._session(user_id, name) for name in _names(self._data.users / user_id)]

    def quota(self, user_id: str) -> Quota:
        def folders() -> list[Path]:
            return [folder for session in self.sessions_of(user_id) for folder in session.stored_in]

        return self._quotas.setdefault(user_id, Quota(self.settings.files.quota, folders))

    def close_idle(self) -> None:
        """Close the sessions that have had no call and no job for `sessions.idle_seconds`."""
        cutoff = time.time() - self.settings.sessions.idle_seconds
        for name in _names(self._data.open_sessions):
            session = self._session("", name)  # Closing needs nobody's quota.
            if session.last_used >= cutoff:
                continue
            if self.active_jobs.unfinished(session=name):
                session.touch()
            else:
                session.close()

    def delete(self, user_id: str, session: Session) -> None:
        """Remove a session with the user's files in it."""
        self.unaudited_jobs.keep_outcomes(session.id)
        session.remove()
        (self._data.users / user_id / session.id).unlink(missing_ok=True)

    def delete_user(self, user_id: str) -> None:
        for session in self.sessions_of(user_id):
            self.delete(user_id, session)
        with suppress(OSError):  # A call that was under way may have begun a session.
            (self._data.users / user_id).rmdir()

    def _session(self, user_id: str, mcp_session_id: str) -> Session:
        return Session(self._data, mcp_session_id, self.quota(user_id), self._uid)

    def _create(self, caller: Caller, session: Session) -> None:
        index = self._data.users / caller.user_id
        limit = self.settings.sessions.max_per_user
        if len(_names(index)) >= limit:
            raise LimitExceeded(
                f"You have {limit} sessions, which is the limit.",
                "Remove one with session_close(delete_files=true).",
            )
        index.mkdir(exist_ok=True)
        (index / session.id).touch()
        session.create(caller)


def _names(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except FileNotFoundError:
        return []
