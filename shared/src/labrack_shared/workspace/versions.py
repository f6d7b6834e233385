"""The versions of a session's files, as its changes and steps tell them."""

import threading
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO, NamedTuple

from labrack_shared.errors import InvalidInput
from labrack_shared.paths import StoredPath
from labrack_shared.workspace.change_index import ChangeIndex, Logged, Scope
from labrack_shared.workspace.changes import Change, Content, is_within
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.history import History
from labrack_shared.workspace.lazy_list import LazyList
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import version_of_status
from labrack_shared.workspace.stored_files import open_each, status_of_each

UNSEEN_VERSIONS = 64
"""Looking for fewer in the store again costs less than noting that they were there."""


@dataclass(frozen=True)
class Version:
    """One content that a path has held."""

    path: str
    number: int
    """From 1, for each path. It never changes."""
    content: Content
    ended_by: Change | None
    """What replaced or deleted it. None while the file holds it."""
    is_deleted: bool = False
    """The change left no file at the path."""


class Listing(NamedTuple):
    kept: Sequence[Version]
    """Newest first."""
    total: int
    """With those that are kept no longer."""


class State(NamedTuple):
    """Of some paths that have versions."""

    now: dict[str, Content]
    current: list[Version]
    unchanged: list[int]
    """The changes that left the present content as it was, and so ended no version."""
    total: int


class Versions:
    """As they are when it is made. It blocks."""

    def __init__(self, session: Session, cancelled: threading.Event | None = None) -> None:
        self._session, self._hashes = session, Hashes(session, cancelled)
        self._cancelled = cancelled
        self._index = ChangeIndex(session.changes.file)
        self._cutoff = session.store.limits.cutoff()

    @cached_property
    def history(self) -> History:
        return History(self._session)

    def made_by(self, version: Version) -> int | None:
        """The number of the step that wrote it."""
        return self.history.writer_of(version.content.at(version.path))

    def ended_by(self, version: Version) -> int | None:
        return self.history.number_of(version.ended_by.step) if version.ended_by else None

    def is_kept(self, version: Version) -> bool:
        change = version.ended_by
        return change is None or self.can_restore(change)

    def can_restore(self, change: Change) -> bool:
        """Whether what a change replaced is still there."""
        is_held = change.was and not change.was.purged and change.at >= self._cutoff
        sha256 = change.was and change.was.sha256
        return bool(is_held and (self._session.store.has(sha256) or sha256 in self._renamed))

    def open(self, change: Change) -> BinaryIO | None:
        """What a change replaced, if that is still there."""
        if not (change.was and self.can_restore(change)):
            return None
        if stored := self._session.store.open(change.was.sha256):
            return stored
        holder, path = self._renamed.get(change.was.sha256, (None, ""))
        return holder.files.open(StoredPath(path)) if holder else None

    @cached_property
    def _renamed(self) -> dict[str | None, tuple[Session, str]]:
        """Where renamed and moved contents are now, by their hashes. The store has no copies."""
        moves = self._index.moves_since(self._cutoff)
        moved, steps = [move.was for move in moves if move.was], {move.step for move in moves}
        found = self._holding(moved, {change.path for change in self._index.of_steps(steps)})
        moved = [was for was in moved if not self._has(was, found)]
        if moved and self.history.index.numbers_where("moved_out"):
            # It may have gone on from there, and that session may be deleted or have a new name.
            for other in (Versions(each, self._cancelled) for each in self._session.siblings()):
                found = other._holding(moved, other._index.paths()) | found
                if not (moved := [was for was in moved if was.sha256 not in found]):
                    break
        return found

    def _has(self, content: Content, found: Container[str | None]) -> bool:
        return content.sha256 in found or self._session.store.has(content.sha256)

    def _holding(
        self, wanted: list[Content], paths: Iterable[str]
    ) -> dict[str | None, tuple[Session, str]]:
        """Those of the paths that have one of these contents."""
        hashes, sizes = {was.version: was.sha256 for was in wanted}, {was.size for was in wanted}
        statuses = status_of_each(self._session.files.root, sorted(paths))
        found = {
            path: hashes.get(version_of_status(s)) for path, s in statuses if s.st_size in sizes
        }
        # A file has another inode after a backup was restored, and another time after `touch`.
        if set(hashes.values()) - set(found.values()):
            unknown = self.contents([path for path, sha256 in found.items() if not sha256])
            found |= {path: content.sha256 for path, content in unknown.items()}
        return {sha256: (self._session, path) for path, sha256 in found.items() if sha256}

    def of_file(self, path: str) -> Listing:
        return self._listing(Scope(path, is_folder=False))

    def below(self, folder: str) -> Listing:
        """Of each file in a folder that has ever been changed."""
        return self._listing(Scope(folder))

    def numbered(self, path: str, number: int) -> Version | None:
        """Also one that is kept no longer."""
        state = self._state(Scope(path, is_folder=False))
        if current := next((each for each in state.current if each.number == number), None):
            return current
        logged = self._index.numbered(path, number) if 0 < number <= state.total else None
        return self._version(logged, state.now) if logged else None

    def last_ended(self, path: str) -> list[Change]:
        """For each file, how the last step that replaced or deleted anything there began to."""
        # A folder of a file's name may have stood there once.
        scope = Scope(path, is_folder=not self.contents([path]))
        ends = self._index.last_ends(scope, self._state(scope).unchanged)
        return list({change.path: change for _, _, change in ends}.values())

    def deleted(self, folder: str) -> list[Version]:
        """The last version of each deleted file in a folder, or below it, that can be restored."""
        last = {each.change.path: each for each in self._index.last_states(Scope(folder))}
        present = {file.path for file in open_each(self._session.files.root, last)}
        gone = (self._version(each, {}) for path, each in last.items() if path not in present)
        return list(filter(self.is_kept, gone))

    def earlier(self, folder: str) -> list[Content]:
        """The kept contents that a file, or those in a folder, once held."""
        return list({(c.path, was.sha256): was for was, c in self._kept(folder)}.values())

    def by_hash(self) -> dict[str | None, Change]:
        """For each kept content of the session, a change that `open` gives it for."""
        return {was.sha256: change for was, change in self._kept("")}

    def _kept(self, folder: str) -> Iterator[tuple[Content, Change]]:
        return ((c.was, c) for c in self._index.within(folder) if c.was and self.can_restore(c))

    def present(self, paths: Iterable[str]) -> list[str]:
        """Those of the paths at which there is something now."""
        return [path for path, _ in status_of_each(self._session.files.root, paths)]

    def first_changes_from(self, number: int, folder: str) -> list[Change]:
        """For each path, the change that ended the state that it had before a step."""
        if number > len(steps := self.history.steps):
            raise InvalidInput(f"This session has {len(steps)} steps, so no step {number}.")
        if (step := steps[number - 1]).ran_in:
            raise InvalidInput(
                f"Step {number} ran in the session {step.ran_in!r}, and changed nothing here.",
                "Give the number of the file_copy that brought it along.",
            )
        index = self.history.index
        later = {each.id for each in index.names_from(number)}
        later |= {self.history.step(call).id for call in self.history.calls_of(step)}
        unended = {s for s in self._index.steps_since(step.started) if not index.number_of(s)}
        firsts: dict[str, Change] = {}
        for change in self._index.of_steps(later | unended, folder):
            if change.step in later or change.at >= step.started:
                firsts.setdefault(change.path, change)
        return list(firsts.values())

    def unlogged_from(self, number: int, folder: str) -> list[str]:
        """The paths that this step or a later one changed before labrack kept versions."""
        names = self.history.index.names_from(number)
        unlogged = (each for each in names if each.changes and not self._index.has_step(each.id))
        steps = (self.history.step(each.number) for each in unlogged)
        paths = (path for s in steps for path in (*s.deleted, *(f.path for f in s.outputs)))
        return [path for path in dict.fromkeys(paths) if is_within(path, folder)]

    def contents(self, paths: list[str]) -> dict[str, Content]:
        """What those of the paths that are files hold now."""
        files = open_each(self._session.files.root, paths)
        return {file.path: file.content(self._hashes) for file in files}

    def _state(self, scope: Scope) -> State:
        last = {each.change.path: each for each in self._index.last_states(scope)}
        now = self.contents(list(last) if scope.is_folder else [scope.path])
        current, unchanged = [], []
        for path, content in now.items():
            line, number, change = last.get(path, (0, 0, None))
            if change and change.was and content.sha256 and change.was.sha256 == content.sha256:
                unchanged.append(line)
            else:
                number += 1
            current.append(Version(path, number, content, None))
        total = sum(each.number for each in last.values()) + len(current) - len(unchanged)
        return State(now, current[::-1], unchanged, total)

    def _listing(self, scope: Scope) -> Listing:
        state, store = self._state(scope), self._session.store
        generation = store.generation()
        count, unseen = self._index.count_restorable(scope, self._cutoff, generation)
        seen = [line for line, sha256 in unseen.items() if store.has(sha256)]
        if len(seen) >= UNSEEN_VERSIONS and store.is_settled(generation):
            self._index.mark_seen(seen, generation)
        lost = (n for n in unseen.keys() - seen if unseen[n] not in self._renamed)
        without = list({*lost, *state.unchanged})
        count -= self._index.count_among(without, self._cutoff)

        def kept_from(start: int) -> Iterator[Version]:
            yield from state.current[start:]
            start = max(start - len(state.current), 0)
            for logged in self._index.restorable(scope, self._cutoff, without, start):
                yield self._version(logged, state.now)

        return Listing(LazyList(len(state.current) + count, kept_from), state.total)

    def _version(self, logged: Logged, now: Mapping[str, Content]) -> Version:
        change, following = logged.change, self._index.following(logged)
        assert change.was
        after = following.was if following else now.get(change.path)
        return Version(change.path, logged.number, change.was, change, after is None)
