"""Sessions on disk, shared by every process that sees the data folder.

uploaded_files/{mcp_session_id}/   the user's files; the only folder a sandbox sees
sessions/{mcp_session_id}/         session.json, jobs/, tmp/, staging/ and tools' own state
users/{user_id}/{mcp_session_id}   which sessions a user has
open_sessions/{mcp_session_id}     which sessions are open, and when each was last used
"""

import os
import secrets
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from labrack_shared.errors import LimitExceeded
from labrack_shared.files import SessionFiles
from labrack_shared.identity import Caller
from labrack_shared.settings import Settings
from labrack_shared.storage.confine import remove_tree
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.quota import Quota
from labrack_shared.storage.records import read_record, write_record

ABANDONED_DRAFT_SECONDS = 3600


class Session:
    def __init__(self, data_dir: Path, mcp_session_id: str, quota: Quota, owner: int | None):
        self.id = mcp_session_id
        self.state = data_dir / "sessions" / mcp_session_id
        """labrack's own data about the session. It lasts as long as the user's files."""
        self.staging = self.state / "staging"
        self.files = SessionFiles(data_dir / "uploaded_files" / self.id, self.staging, quota, owner)
        self.marker = data_dir / "open_sessions" / mcp_session_id
        self.record = self.state / "session.json"

    def temporary(self, name: str) -> Path:
        """A private folder for what can be made again. It goes when the session closes."""
        folder = self.state / "tmp" / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def generation(self) -> str | None:
        """A value that holds from one opening to the next close; None while closed.

        Any process may close a session. One that keeps something alive for it compares this.
        """
        try:
            return self.marker.read_text()
        except FileNotFoundError:
            return None

    @property
    def name(self) -> str | None:
        record = read_record(self.record)
        return str(record["session_id"]) if record else None

    @property
    def last_used(self) -> float:
        for path in (self.marker, self.record):
            with suppress(FileNotFoundError):
                return path.stat().st_mtime
        return 0.0

    def touch(self) -> None:
        """Note that the session is in use, opening it if it was closed."""
        try:
            os.utime(self.marker)
        except FileNotFoundError:
            with unless_full():  # Its files must stay within reach, to be read and deleted.
                write_record(self.marker, secrets.token_hex(8).encode(), replace=False, sync=False)

    def close(self, *, keep_temporary: bool = False) -> None:
        """End what lives for the session and remove its temporary files. The user's files stay."""
        with suppress(FileNotFoundError):
            os.utime(self.record, (self.last_used, self.last_used))
        self.marker.unlink(missing_ok=True)
        if keep_temporary:
            self.touch()  # Open again, as a new generation, so that the idle sweep comes back.
            return
        remove_tree(self.state / "tmp")
        for draft in self.staging.glob("*"):
            with suppress(FileNotFoundError):
                if draft.lstat().st_mtime < time.time() - ABANDONED_DRAFT_SECONDS:
                    remove_tree(draft)


class Sessions:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._data = settings.data_dir
        self._owner = settings.files.uid if os.geteuid() == 0 else None
        self._quotas: dict[str, Quota] = {}
        self._data.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in ("uploaded_files", "sessions", "users", "open_sessions"):
            (self._data / name).mkdir(mode=0o700, exist_ok=True)

    def get(self, caller: Caller) -> Session:
        """The caller's session, neither made nor opened. One that does not exist has no files."""
        return self._session(caller.user_id, caller.mcp_session_id)

    def open(self, caller: Caller) -> Session:
        """The caller's session, made if it is new."""
        session = self.get(caller)
        if not session.record.exists():
            self._create(caller, session)
        session.touch()
        return session

    def of_user(self, user_id: str) -> list[Session]:
        return [self._session(user_id, name) for name in _names(self._data / "users" / user_id)]

    def idle(self) -> list[Session]:
        """The open sessions that have gone unused for `sessions.idle_seconds`."""
        cutoff = time.time() - self._settings.sessions.idle_seconds
        found = []
        for name in _names(self._data / "open_sessions"):
            with suppress(FileNotFoundError):
                if (self._data / "open_sessions" / name).stat().st_mtime < cutoff:
                    record = read_record(self._data / "sessions" / name / "session.json")
                    found.append(self._session(record["user_id"] if record else "", name))
        return found

    def delete(self, user_id: str, session: Session) -> None:
        """Remove a session with the user's files in it."""
        session.record.unlink(missing_ok=True)
        session.marker.unlink(missing_ok=True)
        remove_tree(session.files.root)
        remove_tree(session.state)
        (self._data / "users" / user_id / session.id).unlink(missing_ok=True)

    def user_ids(self) -> list[str]:
        return _names(self._data / "users")

    def delete_user(self, user_id: str) -> None:
        for session in self.of_user(user_id):
            self.delete(user_id, session)
        with suppress(OSError):  # A call that was under way may have begun a session.
            (self._data / "users" / user_id).rmdir()

    def quota(self, user_id: str) -> Quota:
        quota = Quota(self._settings.files.quota, partial(self._folders_of, user_id))
        return self._quotas.setdefault(user_id, quota)

    def _session(self, user_id: str, mcp_session_id: str) -> Session:
        return Session(self._data, mcp_session_id, self.quota(user_id), self._owner)

    def _folders_of(self, user_id: str) -> list[Path]:
        return [path for s in self.of_user(user_id) for path in (s.files.root, s.state)]

    def _create(self, caller: Caller, session: Session) -> None:
        index = self._data / "users" / caller.user_id
        limit = self._settings.sessions.max_per_user
        if len(_names(index)) >= limit:
            raise LimitExceeded(
                f"You have {limit} sessions, which is the limit.",
                "Remove one with session_close(delete_files=true).",
            )
        index.mkdir(exist_ok=True)
        (index / session.id).touch()
        session.staging.mkdir(parents=True, exist_ok=True)
        session.files.root.mkdir(exist_ok=True)
        if self._owner is not None:
            os.chown(session.files.root, self._owner, self._owner)
        identity = {"issuer": caller.issuer, "subject": caller.subject, "user_id": caller.user_id}
        write_record(session.record, {**identity, "session_id": caller.session_id})


def _names(folder: Path) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    except FileNotFoundError:
        return []
