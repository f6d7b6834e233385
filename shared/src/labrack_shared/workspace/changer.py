"""The way that every change of a session's files takes: keep what is there, log, then go ahead."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property

from labrack_shared.files import name_taken
from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.open_files import is_being_written
from labrack_shared.workspace.changes import Change, Content, How
from labrack_shared.workspace.hashes import LARGE_BYTES, Hashes
from labrack_shared.workspace.keeper import IN_PLACE, Keeper
from labrack_shared.workspace.retention import Retention
from labrack_shared.workspace.running_steps import RunningStep, record_lost_steps
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.step_changes import Effects, StepChanges
from labrack_shared.workspace.steps import FileState, Step, version_of_status
from labrack_shared.workspace.stored_files import files_at, open_each, status_of_each

Timed = Iterable[tuple[float, str]]

CREATE_SECONDS, POLL_SECONDS = 0.1, 0.0002
"""How long code's new file is waited for. It never comes if the system call fails."""


class Changer:
    """One step's changes. Its methods block. What the step itself has written is not kept."""

    def __init__(
        self,
        session: Session,
        retention: Retention,
        hashes: Hashes,
        step_id: str,
        step: Callable[[], Step],
    ) -> None:
        self._session, self._hashes, self._step = session, hashes, step
        self.step_id = step_id
        self.keeps_versions = True
        self.unkept: list[str] = []
        """Paths that were changed with no record of what they held."""
        self._keeper = Keeper(session, retention, hashes)
        self._start: int | None = None
        self._running: RunningStep | None = None
        self._writing: dict[str, str] = {}
        self._to_keep: set[str] = set()
        """Paths that this step changed last, and whose content must be kept all the same."""
        self.retention = retention

    def follow(self, start: int | None = None) -> None:
        """From now on, or from that place in the log, what others change matters to this step."""
        if self._start is None:
            self._start = self._session.changes.end if start is None else start

    def begin(self) -> None:
        """From now on the step is recorded even if it is killed. Its first change does this too."""
        with unless_full():
            self._mark_running()

    @cached_property
    def _changes(self) -> StepChanges:
        self.follow()
        return StepChanges(self._session, self.step_id, self._hashes, self._start or 0)

    @property
    def has_begun(self) -> bool:
        """Whether it has been told of any file."""
        return "_changes" in vars(self)

    @contextmanager
    def changing(self, path: str, how: How) -> Iterator[None]:
        """For the block in which labrack itself makes a change."""
        paths, too_deep = files_at(self._session.files.root, path) if how == "delete" else ([], [])
        with self._before(dict.fromkeys(paths or [path], how)):
            self.unkept += too_deep
            yield

    def changing_each(self, paths: Mapping[str, How]) -> AbstractContextManager[object]:
        """Like `changing`, for many files under one lock."""
        return self._before(paths)

    def before_write(self, path: str, how: How) -> None:
        """Code is about to truncate, edit or delete a file."""
        with self._before({path: how}) as found:
            if how in IN_PLACE:
                self._keeper.unshare(path, how)
            if how in ("edit", "hold") and path in found:
                self._changes.may_be_edited(path, found[path])

    def before_move(self, *moves: tuple[str, str]) -> None:
        """Code is about to rename a file or a folder, or to swap two."""
        targets = {
            path: target + path.removeprefix(source)
            for source, target in moves
            for path in files_at(self._session.files.root, source)[0]
        }
        paths: dict[str, How] = dict.fromkeys(targets.values(), "replace")
        with self._before(paths | dict.fromkeys(targets, "move")) as found:
            self._to_keep.update(targets[path] for path in found if path in targets)

    @property
    def log_end(self) -> int:
        return self._session.changes.end

    def still_open(self, paths: Sequence[str], since: int) -> None:
        """Code is about to run, and had these files open for writing at that `log_end`."""
        root, changes = self._session.files.root, self._session.changes.since(since)[0]
        moves = (c for c in changes if c.how == "move" and c.path in paths)
        moved = {int(move.was.version.partition("_")[0]) for move in moves if move.was}
        others = status_of_each(root, dict.fromkeys(change.path for change in changes if moved))
        files = open_each(root, [*paths, *(p for p, status in others if status.st_ino in moved)])
        for path in [file.path for file in files if is_being_written(file.descriptor)]:
            self.before_write(path, "hold")

    def go_on_writing(self, paths: Sequence[str]) -> None:
        """A background process of this step is writing these files, or is about to."""
        files = open_each(self._session.files.root, paths)
        versions = {file.path: version_of_status(file.status) for file in files}
        self._writing = {path: versions.get(path, "") for path in paths}
        self._changes.go_on_writing(self._writing, time.time())
        self._mark_running()

    @contextmanager
    def creating(self, path: str) -> Iterator[None]:
        """For the block that lets code make a file. Raises `FileExistsError` if there is one now.

        The lock is held until the file is there, so of two steps that want a name, one gets it.
        """
        with self._session.store.locked():
            if self._exists(path):
                raise FileExistsError(path)
            self._log_new([(time.time(), path)])
            yield
            deadline = time.monotonic() + CREATE_SECONDS
            while not self._exists(path) and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)

    def created(self, files: Sequence[tuple[float, str]]) -> None:
        """Code has made these files, each at its time, where there was none."""
        if files:
            self._log_new(files)
            self._changes.hash_ahead()

    def read(self, files: Timed) -> None:
        self._changes.reads += files

    def hand_out(self, text: str) -> None:
        """Code calls a tool, which may read the files that it names. So those must be kept too."""
        self._changes.catch_up()
        self._to_keep.update(path for path in self._changes.changed if path in text)

    def is_quick(self) -> bool:
        """Whether `effects` has too little to do to be worth a thread. It does not block."""
        return not self.has_begun or self._changes.is_quick()

    def effects(self) -> Effects:
        if not self.has_begun:
            return Effects()
        self._changes.catch_up()
        return self._changes.effects()

    def replaced(self, steps: Set[str]) -> dict[str, Content]:
        """What others had left at each path that these steps have changed since this one began."""
        self._changes.catch_up()
        return dict(self._changes.replaced(steps))

    def hash_of(self, file: FileState) -> str | None:
        """Of a file that has been changed since this step saw it."""
        self._changes.catch_up()
        return self._changes.hash_of(file)

    def end(self, is_stored: bool = True) -> None:
        """The step is over, or a job has taken it over."""
        if self._running:
            self._running.end(is_stored)
            self._running = None

    @contextmanager
    def _before(self, paths: Mapping[str, How]) -> Iterator[dict[str, Content]]:
        """Gives what was kept."""
        if not self.keeps_versions:
            yield {}
            return
        # Hashing is the slow part, so it comes before the lock, and again only if it must.
        found = self._keeper.inspect(others := self._of_others(paths))
        with self._session.store.locked():
            self._session.require_writable()
            if self._changes.catch_up():
                found = self._keeper.inspect(others := self._of_others(paths))
            new = [path for path, how in paths.items() if how == "create"]
            for file in open_each(self._session.files.root, new):
                raise name_taken(file.path)
            kept = self._keeper.keep(found)
            if others:
                self._log(others, kept)
            for path, content in kept.items():
                # Its inode can get other bytes with the same size and time, as from `cp -p`.
                if content.size >= LARGE_BYTES and paths[path] != "move":
                    self._hashes.forget(content.version)
            yield kept

    def _of_others(self, paths: Mapping[str, How]) -> dict[str, How]:
        self._changes.catch_up()
        is_own, to_keep = self._changes.is_own, self._to_keep
        return {path: how for path, how in paths.items() if path in to_keep or not is_own(path)}

    def _log(self, paths: Mapping[str, How], found: Mapping[str, Content]) -> None:
        self._to_keep -= paths.keys()
        now = time.time()
        changes = [Change(now, self.step_id, p, how, found.get(p)) for p, how in paths.items()]
        # Deleting is how a full disk is emptied. The keeper has refused what must not be lost.
        with unless_full() if set(paths.values()) == {"delete"} else nullcontext():
            self._mark_running()
            self._session.changes.append(changes)
            return
        self.unkept += [path for path, content in found.items() if content.size]

    def _log_new(self, files: Timed) -> None:
        self._session.require_writable()
        with unless_full():
            self._mark_running()
            self._session.changes.append(Change(at, self.step_id, p, "create") for at, p in files)

    def _exists(self, path: str) -> bool:
        return any(status_of_each(self._session.files.root, [path]))

    def _mark_running(self) -> None:
        if self._running is None and (step := self._step()).tool:
            self.follow()
            record_lost_steps(self._session)  # First, so that steps are numbered in their order.
            self._running = RunningStep(self._session, step, self._start or 0, self._writing)
        elif self._running is None:
            self._session.history.make_folders()
