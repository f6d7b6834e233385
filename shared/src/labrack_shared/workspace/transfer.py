"""Passing one user's sessions to another.

A session's id follows from its owner, so its two folders get new names. Its files are first put
inside its other folder, so that one rename passes the whole session on. Until they are out again it
holds a `transfer.json`, and nobody can work in it. The next transfer reads what a crash has left of
these: it finishes each session that has arrived, and puts the others back as they were.
"""

import asyncio
import itertools
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace

from labrack_shared.errors import Conflict, InvalidInput, LimitExceeded, NotFound, QuotaExceeded
from labrack_shared.formatting import format_bytes
from labrack_shared.identity import ADDRESS, DEFAULT_SESSION, Caller
from labrack_shared.spelling import near_miss
from labrack_shared.storage.records import locked, read_record, write_record
from labrack_shared.storage.sizes import disk_usage
from labrack_shared.workspace.deleted_sessions import (
    DROPPED,
    DeletedSession,
    names_for,
    rename_folder,
)
from labrack_shared.workspace.job_inputs import JobInputs
from labrack_shared.workspace.layout import DataFolder, names_in
from labrack_shared.workspace.people import Person
from labrack_shared.workspace.sessions import TRANSFER_RECORD, Session
from labrack_shared.workspace.stored_files import files_at, open_each
from labrack_shared.workspace.version_store import room_of
from labrack_shared.workspace.versions import Versions
from labrack_shared.workspace.workspaces import Workspaces, results_name

FILES_IN_TRANSFER = "files_in_transfer"
NAME_IN_ENDING = 30


@dataclass(frozen=True)
class Move:
    """A session's `transfer.json`."""

    from_user: str
    old_id: str
    old_name: str
    issuer: str
    subject: str
    new_name: str
    deleted_as: str | None = None
    """For a deleted session, its `DeletedSession.id` before."""

    @property
    def owner(self) -> Caller:
        return Caller(self.issuer, self.subject, session_id=self.new_name)


class Transfer:
    """From one user to another."""

    def __init__(self, workspaces: Workspaces, user_id: str, name: str, to: Person) -> None:
        if user_id == to.user_id:
            raise InvalidInput("That is the same user.", "Name somebody else as the recipient.")
        self._workspaces, self._data = workspaces, workspaces.data
        self._user_id, self._name, self._to = user_id, name, to

    async def run(
        self, only: str | None, once_stopped: Callable[[Sequence[Session]], Awaitable[object]]
    ) -> tuple[list[Move], int]:
        """Pass on all sessions, or those of one name. Gives them, and how many jobs it cancelled.

        Args:
            once_stopped: Is given the sessions that are not deleted, just before they move.
        """
        busy = Conflict("Another transfer is under way.", "Try again when it has ended.")
        with locked(self._data.users / ".transfer.lock", busy=busy):
            finished, moves = await asyncio.to_thread(self._plan, only)
            live = [self._source(move) for move in moves if not move.deleted_as]
            try:
                await asyncio.to_thread(self._mark, moves)
                cancelled = await self._workspaces.stop_work(live, "passed on")
                await once_stopped(live)
            except Exception:
                await asyncio.to_thread(self._settle)
                raise
            await asyncio.to_thread(self._move_all, moves)
        return [*finished, *moves], cancelled

    def _plan(self, only: str | None) -> tuple[list[Move], list[Move]]:
        """What a crash had kept from being finished, and what is still to move."""
        users = (self._user_id, self._to.user_id)
        finished = [m for m in self._settle() if (m.from_user, m.owner.user_id) == users]
        finished = [move for move in finished if only in (None, move.old_name)]
        live = ((session, None) for session in self._workspaces.sessions_of(self._user_id))
        deleted = ((d.session, d.id) for d in self._workspaces.deleted_sessions_of(self._user_id))
        found = [(name, s.id, id_) for s, id_ in (*live, *deleted) if (name := s.name) is not None]
        names = sorted({name for name, _, _ in found})
        if only is not None and only not in names and not finished:
            near = near_miss(only, names)
            advice = f"Did you mean {near!r}?" if near else "It may have been passed on already."
            raise NotFound(f"{self._name} has no session {only!r}.", advice)
        new_names = self._new_names([name for name in names if only in (None, name)])
        to = (self._to.issuer, self._to.subject)
        moves = [
            Move(self._user_id, id_, name, *to, new_names[name], deleted_as)
            for name, id_, deleted_as in sorted(found, key=lambda each: each[0])
            if name in new_names
        ]
        self._require_room(moves)
        return finished, moves

    def _new_names(self, names: Sequence[str]) -> dict[str, str]:
        taken = {each.session.id for each in self._workspaces.all_deleted(self._to.user_id)}
        ending = "".join(filter(str.isprintable, f"-from-{self._name[:NAME_IN_ENDING]}")).strip()

        def is_free(name: str) -> bool:
            id_ = replace(self._to.caller, session_id=name).mcp_session_id
            folders = self._workspaces.session_of(self._to.user_id, id_).stored_in
            return id_ not in taken and not any(map(os.path.lexists, folders))

        chosen = {name: name for name in names if is_free(name) and not _has_own_use(name)}
        for name in (name for name in names if name not in chosen):
            others = (new for new in names_for(name, ending) if new != name)
            chosen[name] = next(n for n in others if is_free(n) and n not in chosen.values())
        return chosen

    def _require_room(self, moves: Sequence[Move]) -> None:
        workspaces, to, settings = self._workspaces, self._to, self._workspaces.settings
        live = [move for move in moves if not move.deleted_as]
        theirs = workspaces.sessions_of(to.user_id)
        count = len({session.id for session in theirs} | {m.owner.mcp_session_id for m in live})
        refusal = f"Nothing was passed on: {to.name} would have"
        advice = "Pass sessions on one by one, to several people, or raise"
        if live and count > (limit := settings.sessions.max_per_user):
            message = f"{refusal} {count} sessions, and the limit is {limit}."
            raise LimitExceeded(message, f"{advice} sessions.max_per_user.")

        def require(size: int, what: str, limit: int, setting: str) -> None:
            if size > limit:
                sizes = f"{format_bytes(size)} of {what}, and the limit is {format_bytes(limit)}"
                raise QuotaExceeded(f"{refusal} {sizes}.", f"{advice} {setting}.")

        if live:
            folders = [f for s in (*theirs, *map(self._source, live)) for f in s.stored_in]
            require(disk_usage(folders), "files", settings.files.quota, "files.quota")
        if size := self._versions_with(moves):
            require(size, "versions", settings.versions.allowance, "versions.allowance")

    def _versions_with(self, moves: Sequence[Move]) -> int:
        """What the recipient's versions and deleted sessions would take. 0 if none would come."""
        store, theirs = map(self._workspaces.versions_of, (self._user_id, self._to.user_id))
        contents = {sha256 for move in moves for sha256 in self._versions_in(self._source(move))}
        coming = {}
        for sha256 in contents:
            found, there = store.status(sha256), theirs.status(sha256)
            # A transfer that was cut short may have made a link there already.
            if found and (there is None or os.path.samestat(found, there)):
                coming[sha256] = room_of(found.st_size) * (found.st_nlink == 1 + bool(there))
        deleted = list(filter(None, map(self._deleted_source, moves)))
        if not (coming or deleted):
            return 0
        deleted += self._workspaces.deleted_sessions_of(self._to.user_id)
        with theirs.locked():
            return sum((theirs.sizes() | coming).values()) + sum(each.size for each in deleted)

    def _mark(self, moves: Sequence[Move]) -> None:
        for move in moves:
            write_record(self._source(move).transfer_record, asdict(move))

    def _move_all(self, moves: Sequence[Move]) -> None:
        try:
            with self._stores_locked():
                sessions = list(self._workspaces.stored_sessions_of(self._user_id))
                _store_moved_files(sessions, {move.old_id for move in moves})
            for move in moves:
                with self._stores_locked():
                    self._move(move)
        except Exception:
            self._settle()
            raise
        with self._stores_locked():
            # Twice, since a content counts in one store only once the other has no link to it.
            for user_id in (self._user_id, self._to.user_id, self._user_id):
                self._workspaces.retention_of(user_id).sweep()

    def _move(self, move: Move) -> None:
        source, target = self._source(move), self._target(move)
        (files, state), new_state = source.stored_in, target.stored_in[1]
        if not source.exists or any(map(os.path.lexists, target.stored_in)):
            message = f"The name {move.new_name!r} has just been taken, or its session removed."
            raise Conflict(message, "Run the transfer again.")
        for sha256 in self._versions_in(source):
            with suppress(FileNotFoundError, FileExistsError):
                os.link(source.store.folder / sha256, target.store.folder / sha256)
        if deleted := self._deleted_source(move):
            for folder in target.stored_in:
                folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with suppress(FileNotFoundError, FileExistsError):
                os.link(deleted.folder / DROPPED, self._deleted_target(move).folder / DROPPED)
        else:
            self._end_use(source)
            (self._data.users / target.user_id).mkdir(exist_ok=True)
            (self._data.users / target.user_id / target.id).touch()
            for share in source.members.all():
                if share.member != f"user:{target.user_id}":
                    self._workspaces.sharing.index(target, self._to.caller, share.member)
        rename_folder(files, state / FILES_IN_TRANSFER)
        state.rename(new_state)
        self._finish(move)

    def _end_use(self, session: Session) -> None:
        self._workspaces.unaudited_jobs.keep_outcomes(session.id)
        session.close()
        for job in session.jobs.all():
            JobInputs(job.inputs_folder).release()
        session.remove_work_folders()  # What Nextflow has there names the folder's present path.

    def _finish(self, move: Move) -> None:
        source, target = self._source(move), self._target(move)
        _take_files_out(target)
        for user_id in (source.user_id, target.user_id):
            self._workspaces.quota(user_id).note_change()
        if deleted := self._deleted_source(move):
            deleted.remove()
        elif not source.exists:  # After a crash, its user may have used the name again.
            self._workspaces.unregister(source)
            for share in target.members.all():
                self._workspaces.sharing.unindex(source, share.member)
        if target.members.all():
            target.members.remove(f"user:{target.user_id}")
        target.create(move.owner, renew=True)
        target.transfer_record.unlink()

    def _settle(self) -> list[Move]:
        """Finish or put back every session that is between two users. Gives the former."""
        folders = [self._data, *map(DataFolder, self._data.deleted_sessions.glob("*/*"))]
        arrived = []
        for data in folders:
            for id_ in names_in(data.sessions):
                if record := read_record(data.sessions / id_ / TRANSFER_RECORD):
                    move = Move(**record)
                    if id_ == move.old_id:
                        source = self._workspaces.session_of(move.from_user, id_, data)
                        _take_files_out(source)
                        source.files.quota.note_change()
                        source.transfer_record.unlink()
                    else:
                        self._finish(move)
                        arrived.append(move)
        return arrived

    def _versions_in(self, session: Session) -> set[str]:
        return set(session.changes.kept_since(self._workspaces.settings.versions.cutoff()))

    @contextmanager
    def _stores_locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            for user_id in sorted((self._user_id, self._to.user_id)):
                stack.enter_context(self._workspaces.versions_of(user_id).locked())
            yield

    def _source(self, move: Move) -> Session:
        if deleted := self._deleted_source(move):
            return deleted.session
        return self._workspaces.session_of(move.from_user, move.old_id)

    def _target(self, move: Move) -> Session:
        if move.deleted_as:
            return self._deleted_target(move).session
        return self._workspaces.session_of(move.owner.user_id, move.owner.mcp_session_id)

    def _deleted_source(self, move: Move) -> DeletedSession | None:
        name = move.deleted_as
        return self._workspaces.deleted_session(move.from_user, name) if name else None

    def _deleted_target(self, move: Move) -> DeletedSession:
        """It keeps the time of its deletion."""
        name = (move.deleted_as or "").replace(move.old_id, move.owner.mcp_session_id)
        return self._workspaces.deleted_session(move.owner.user_id, name)


def _has_own_use(name: str) -> bool:
    """The recipient's calls go to such a session without their choosing it."""
    return name == DEFAULT_SESSION or bool(ADDRESS.fullmatch(name.removeprefix(results_name(""))))


def _store_moved_files(sessions: Sequence[Session], leaving: Container[str]) -> None:
    """A file that was moved to another session is its own version, while both have one owner."""
    wanted: dict[int, dict[str, str]] = defaultdict(dict)
    for session in (s for s in sessions if any(step.moved_out for step in s.history.steps())):
        versions = Versions(session)
        for change in itertools.chain(*session.changes.by_path().values()):
            sha256 = change.was.sha256 if change.was and change.how == "move" else None
            if sha256 and not session.store.has(sha256) and (moved := versions.open(change)):
                with moved:
                    wanted[os.fstat(moved.fileno()).st_ino][session.id] = sha256
    for session in sessions if wanted else ():
        for file in open_each(session.files.root, files_at(session.files.root, "")[0]):
            for origin, sha256 in wanted.get(file.status.st_ino, {}).items():
                if (origin in leaving) != (session.id in leaving):
                    with suppress(FileExistsError):
                        session.store.link(file.folder, file.name, sha256, file.status)


def _take_files_out(session: Session) -> None:
    files, state = session.stored_in
    rename_folder(state / FILES_IN_TRANSFER, files)
