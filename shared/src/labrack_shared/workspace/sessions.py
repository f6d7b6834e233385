"""One session on disk, shared by every process that sees the data folder."""

import os
import secrets
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from labrack_shared.errors import SESSION_STOPPED, Cancelled, Conflict
from labrack_shared.files import SessionFiles
from labrack_shared.identity import Caller, Membership
from labrack_shared.storage.confine import remove_tree
from labrack_shared.storage.quota import Quota
from labrack_shared.storage.records import read_record, write_record
from labrack_shared.workspace.changes import ChangeLog
from labrack_shared.workspace.environments import EnvironmentStore
from labrack_shared.workspace.job_lists import SessionJobs
from labrack_shared.workspace.jobs import Job
from labrack_shared.workspace.layout import ENVIRONMENT, RUNNING, DataFolder
from labrack_shared.workspace.members import Members
from labrack_shared.workspace.open_marker import OpenMarker
from labrack_shared.workspace.running_work import RunningWork
from labrack_shared.workspace.steps import StepLog
from labrack_shared.workspace.version_store import VersionStore

MAX_DESCRIPTION = 500
ABANDONED_DRAFT_SECONDS = 3600
RECORD = "session.json"
STAGED_COPY = "copy-"
TRANSFER_RECORD = "transfer.json"
MAX_KNOWN_NAMES = 50_000

_names: dict[str, str] = {}
"""By id. An id is a hash of its session's name, so these never go out of date."""
known_name = _names.get


class Session:
    """A session's storage. One that does not exist yet has no files, jobs or history."""

    def __init__(
        self,
        data: DataFolder,
        user_id: str,
        mcp_session_id: str,
        quota: Quota,
        store: VersionStore,
        uid: int | None,
        siblings: Callable[[], Iterable["Session"]],
    ) -> None:
        self.id = mcp_session_id
        self.user_id = user_id
        """Its owner's."""
        self.siblings = siblings
        """All its owner's sessions, deleted ones last."""
        self.store = store
        """The content of its user's earlier versions."""
        self._data, self._quota, self._uid = data, quota, uid
        self.opened_instance: str | None = None
        """Its `instance` when it was opened for writing."""
        self.opened_as: Membership | None = None
        """Set where a writer has opened it."""
        self.make: Callable[[], None] | None = None
        """Set where it was opened without being made, until something has to be stored."""

    # Made on demand, since a list of a thousand sessions asks little of each.
    @cached_property
    def _state(self) -> Path:
        return self._data.sessions / self.id

    @cached_property
    def _record(self) -> Path:
        return self._state / RECORD

    @cached_property
    def marker(self) -> OpenMarker:
        return OpenMarker(self._data.open_sessions / self.id)

    @cached_property
    def files(self) -> SessionFiles:
        """For reading. Those of a `Workspace` can also be changed."""
        root, staging = self._data.uploaded_files / self.id, self._state / "staging"
        return SessionFiles(root, staging, self._quota, self._uid, scratch=self.scratch)

    @cached_property
    def members(self) -> Members:
        return Members(self._state)

    @cached_property
    def running(self) -> RunningWork:
        """Its calls and jobs."""
        return RunningWork(self._state / RUNNING)

    @cached_property
    def interpreters(self) -> RunningWork:
        """They live between calls, and do not keep the session from being idle."""
        return RunningWork(self._state / "interpreters.lock")

    @cached_property
    def jobs(self) -> SessionJobs:
        return SessionJobs(self._state / "jobs")

    @cached_property
    def history(self) -> StepLog:
        return StepLog(self._state / "history")

    @cached_property
    def changes(self) -> ChangeLog:
        return ChangeLog(self._state / "history")

    @cached_property
    def environment(self) -> EnvironmentStore:
        return EnvironmentStore(self._state / ENVIRONMENT)

    def folder(self, name: str) -> Path:
        """Where a tool may keep something, such as an index, for as long as the user's files."""
        self.prepare()
        return self._state / name

    def temporary(self, name: str) -> Path:
        """A private folder for what can be made again. It goes when the session closes."""
        folder = self.folder("tmp") / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def scratch(self) -> Path:
        """Where a call can make a private folder, which it removes. It makes no session."""
        return self.temporary("calls") if self.exists else self._data.scratch

    def prepare(self) -> None:
        """Before anything is stored in it. To `make` it, this waits for the lock of `store`."""
        if make := self.make:
            make()
            self.make = None
        self.files.quota.note_change()

    @property
    def exists(self) -> bool:
        return os.path.exists(f"{self._data.sessions}/{self.id}/{RECORD}")

    @property
    def is_empty(self) -> bool:
        """It has no files, jobs, history, description or members, if it exists at all."""
        try:
            with os.scandir(self.files.root) as entries:
                has_files = any(entries)
        except OSError as error:
            has_files = not isinstance(error, FileNotFoundError)
        has_history = (self._state / "history").exists()
        is_described = self.description or self.members.all()
        return not (has_files or has_history or self.jobs.all() or is_described)

    @property
    def description(self) -> str:
        return str((read_record(self._state / "description.json") or {}).get("text", ""))

    def describe(self, text: str) -> None:
        write_record(self.folder("description.json"), {"text": text})

    @property
    def owner(self) -> Caller | None:
        """Whose it is, with its name as `session_id`. None if it does not exist."""
        record = read_record(self._record)
        if record is None:
            return None
        return Caller(record["issuer"], record["subject"], session_id=record["session_id"])

    @property
    def instance(self) -> str | None:
        """Tells it from a deleted session of the same name. None if it does not exist."""
        record = read_record(self._record)
        return None if record is None else str(record.get("instance", ""))

    @property
    def was_deleted(self) -> bool:
        """Since it was opened for writing. Its folders may be another session's by now."""
        return self.opened_instance is not None and self.instance != self.opened_instance

    def require_writable(self) -> None:
        """Before each change: the call may have outlived the session, or its caller's share."""
        if self.was_deleted or (self.opened_as and not self.members.holds(self.opened_as)):
            raise Cancelled(SESSION_STOPPED)

    @property
    def transfer_record(self) -> Path:
        """It exists while the session is being passed to another user."""
        return self._state / TRANSFER_RECORD

    def require_settled(self) -> None:
        if self.transfer_record.exists():
            advice = "If this lasts, the administrator must run `labrack admin transfer` again."
            raise Conflict("The session is being passed to another user.", advice)

    @property
    def name(self) -> str | None:
        if self.id in _names and self.exists:
            return _names[self.id]
        owner = self.owner
        if owner and owner.mcp_session_id == self.id and len(_names) < MAX_KNOWN_NAMES:
            _names[self.id] = owner.session_id
        return owner.session_id if owner else None

    @property
    def stored_in(self) -> tuple[Path, Path]:
        """The folders that count toward the quota."""
        return self.files.root, self._state

    @property
    def temporary_folders(self) -> list[Path]:
        """Its own and its jobs', which a deleted session does not keep."""
        return [self._state / "tmp", *self._state.glob("jobs/*/work")]

    @property
    def last_used(self) -> float:
        with suppress(FileNotFoundError):
            used = os.stat(f"{self._data.open_sessions}/{self.id}").st_mtime
            is_quiet = RunningWork(f"{self._data.sessions}/{self.id}/{RUNNING}").is_quiet
            return used if is_quiet else time.time()
        with suppress(FileNotFoundError):
            return os.stat(f"{self._data.sessions}/{self.id}/{RECORD}").st_mtime
        return 0.0

    def create(self, owner: Caller, *, renew: bool = False) -> None:
        """Of several processes that do this at once, the first gives it its `instance`."""
        self.files.staging.mkdir(parents=True, exist_ok=True)
        self.files.root.mkdir(exist_ok=True)
        if (uid := self.files.owner) is not None:
            os.chown(self.files.root, uid, uid)
        identity = {"issuer": owner.issuer, "subject": owner.subject, "user_id": owner.user_id}
        names = {"session_id": owner.session_id, "instance": secrets.token_hex(8)}
        write_record(self._record, identity | names, replace=renew)

    def close(self) -> None:
        """End what lives for the session, each thing once its work is done. The files stay."""
        with suppress(FileNotFoundError):
            os.utime(self._record, (self.last_used, self.last_used))
        self.marker.remove()
        self.remove_temporary()

    def remove_abandoned_copies(self) -> None:
        """What `file_copy` had staged when it was killed. A crash frees each folder's lock."""
        for folder in self.files.staging.glob(f"{STAGED_COPY}*"):
            with suppress(FileNotFoundError), RunningWork(folder / "lock").unless_any() as is_over:
                if is_over:
                    self._remove_tree(folder)

    def remove_temporary(self, *, even_if_open: bool = False) -> None:
        """If the session is closed and nothing runs in it. So the last work to end does it."""
        self.remove_abandoned_copies()
        trash = self.files.staging / f"deleted-{secrets.token_hex(8)}"
        with self.running.unless_any() as is_quiet:
            if not is_quiet or (self.marker.exists and not even_if_open):
                return
            with suppress(FileNotFoundError):
                (self._state / "tmp").rename(trash)
        for draft in self.files.staging.glob("*"):
            with suppress(FileNotFoundError):
                if draft == trash or draft.lstat().st_mtime < time.time() - ABANDONED_DRAFT_SECONDS:
                    self._remove_tree(draft)

    def remove_work_folders(self, whose: Callable[[Job], bool] = lambda _: True) -> None:
        """Most jobs have none, and their records are not read."""
        for folder in (self._state / "jobs").glob("*/work"):
            if (job := Job(folder.parent)).exists and whose(job):
                self._remove_tree(folder)

    def remove(self) -> None:
        self._record.unlink(missing_ok=True)
        self.marker.remove()
        for folder in self.stored_in:
            self._remove_tree(folder)

    def _remove_tree(self, folder: Path) -> None:
        with self.files.quota.changing():
            remove_tree(folder)
