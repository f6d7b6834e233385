"""The versions of a session's files, as its changes and steps tell them."""

import math
import threading
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO

from labrack_shared.errors import InvalidInput
from labrack_shared.paths import StoredPath
from labrack_shared.workspace.changes import Change, Content, is_within
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.history import History
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import version_of_status
from labrack_shared.workspace.stored_files import open_each, status_of_each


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


class Versions:
    """As they are when it is made. It blocks."""

    def __init__(self, session: Session, cancelled: threading.Event | None = None) -> None:
        self._session, self._hashes = session, Hashes(session, cancelled)
        self._cancelled = cancelled
        self._changes = session.changes.by_path()
        self._cutoff = session.store.limits.cutoff()

    @cached_property
    def history(self) -> History:
        return History(self._session)

    def made_by(self, version: Version) -> int | None:
        """The number of the step that wrote it."""
        step = self.history.link(version.content.at(version.path))
        return step.number if step else None

    def ended_by(self, version: Version) -> int | None:
        return self.history.numbers.get(version.ended_by.step) if version.ended_by else None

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
        changes = [change for of_path in self._changes.values() for change in of_path]
        moves = [c for c in changes if c.how == "move" and c.at >= self._cutoff]
        moved, steps = [move.was for move in moves if move.was], {move.step for move in moves}
        found = self._holding(moved, {change.path for change in changes if change.step in steps})
        moved = [was for was in moved if not self._has(was, found)]
        if moved and any(step.moved_out for step in self.history.steps):
            # It may have gone on from there, and that session may be deleted or have a new name.
            for other in (Versions(each, self._cancelled) for each in self._session.siblings()):
                found = other._holding(moved, other._changes) | found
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

    def of_file(self, path: str) -> list[Version]:
        """Oldest first, also those that are kept no longer."""
        return self._versions(path, self.contents([path]).get(path))

    def below(self, folder: str) -> list[Version]:
        """Of each file in a folder that has ever been changed. Newest first."""
        paths = [path for path in self._paths(folder) if any(c.was for c in self._changes[path])]
        now = self.contents(paths)
        versions = [version for path in paths for version in self._versions(path, now.get(path))]
        return sorted(versions, key=lambda v: v.ended_by.at if v.ended_by else math.inf)[::-1]

    def deleted(self, folder: str) -> list[Version]:
        """The last version of each deleted file in a folder, or below it, that can be restored."""
        paths = [path for path in self._paths(folder) if any(c.was for c in self._changes[path])]
        present = {file.path for file in open_each(self._session.files.root, paths)}
        last = (self._versions(path, None)[-1] for path in paths if path not in present)
        return list(filter(self.is_kept, last))

    def earlier(self, folder: str) -> list[Content]:
        """The kept contents that a file, or those in a folder, once held."""
        return list({(c.path, was.sha256): was for was, c in self._kept(folder)}.values())

    def by_hash(self) -> dict[str | None, Change]:
        """For each kept content of the session, a change that `open` gives it for."""
        return {was.sha256: change for was, change in self._kept("")}

    def _kept(self, folder: str) -> Iterator[tuple[Content, Change]]:
        changes = (change for path in self._paths(folder) for change in self._changes[path])
        return ((c.was, c) for c in changes if c.was and self.can_restore(c))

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
        own = {step.id, *(other.id for other in steps if other.called_by == step.id)}

        def is_later(change: Change) -> bool:
            if (its := self.history.numbers.get(change.step)) is None:  # It has not ended yet.
                return change.at >= step.started
            return its >= number or change.step in own

        firsts = (next(filter(is_later, self._changes[path]), None) for path in self._paths(folder))
        return list(filter(None, firsts))

    def unlogged_from(self, number: int, folder: str) -> list[str]:
        """The paths that this step or a later one changed before labrack kept versions."""
        logged = {change.step for changes in self._changes.values() for change in changes}
        steps = (s for s in self.history.steps[number - 1 :] if not (s.id in logged or s.ran_in))
        paths = (path for s in steps for path in (*s.deleted, *(f.path for f in s.outputs)))
        return [path for path in dict.fromkeys(paths) if is_within(path, folder)]

    def contents(self, paths: list[str]) -> dict[str, Content]:
        """What those of the paths that are files hold now."""
        files = open_each(self._session.files.root, paths)
        return {file.path: file.content(self._hashes) for file in files}

    def _paths(self, folder: str) -> list[str]:
        return sorted(path for path in self._changes if is_within(path, folder))

    def _versions(self, path: str, now: Content | None) -> list[Version]:
        versions: list[Version] = []
        for content, change, after in _states(self._changes.get(path, []), now):
            version = Version(path, len(versions) + 1, content, change, after is None)
            if versions and content.sha256 and versions[-1].content.sha256 == content.sha256:
                version = replace(version, number=versions.pop().number)
            versions.append(version)
        return versions


def _states(
    changes: list[Change], now: Content | None
) -> Iterator[tuple[Content, Change | None, Content | None]]:
    """Each content, with the change that ended it and what that left."""
    following = [*(change.was for change in changes[1:]), now]
    for change, after in zip(changes, following, strict=False):
        if change.was:
            yield change.was, change, after
    if now:
        yield now, None, now
