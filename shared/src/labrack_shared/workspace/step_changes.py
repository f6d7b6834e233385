"""What one step read, wrote and deleted, from its own changes and those of others meanwhile."""

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field

from labrack_shared.formatting import to_json_value
from labrack_shared.workspace.changes import Change, Content
from labrack_shared.workspace.hashes import LARGE_BYTES, QUICK_FILES, Hashes
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import FileState, version_of_status
from labrack_shared.workspace.stored_files import open_each, status_of_each

CLOCK_TICK_NANOSECONDS = 20_000_000
"""Two writes this close together may leave a file with the same ctime."""
QUICK_LOG_BYTES = 2000
NEED_THE_CONTENT = ("edit", "move")


@dataclass
class Effects:
    inputs: list[FileState] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    outputs: list[FileState] = field(default_factory=list)
    earlier_outputs: list[FileState] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)


class StepChanges:
    """Follows the session's log of changes from `start` on."""

    def __init__(self, session: Session, step: str, hashes: Hashes, start: int) -> None:
        self._session, self._step, self._hashes = session, step, hashes
        self._offset = start
        self._by_path: dict[str, list[Change]] = {}
        self.changed: dict[str, None] = {}
        """The paths that this step has changed, in order."""
        self._overwritten: dict[str, None] = {}
        self.reads: list[tuple[float, str]] = []
        self._hashed: dict[str, tuple[int, Content]] = {}
        """Contents that need no hashing while the file has this ctime, which code cannot set."""
        self._hashed_ahead = 0

    def catch_up(self) -> bool:
        """Whether the log has grown."""
        changes, self._offset = self._session.changes.since(self._offset)
        self.add(changes)
        return bool(changes)

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if change.how != "purge":
                self._by_path.setdefault(change.path, []).append(change)
                if change.step == self._step:
                    self.changed[change.path] = None
                if change.was:
                    self._overwritten[change.path] = None

    def go_on_writing(self, versions: Mapping[str, str], at: float) -> None:
        """A background process of this step is writing these. "" is the version of no file."""
        for path, version in versions.items():
            was = Content(0, version, None) if version else None
            self.add([Change(at, self._step, path, "truncate", was)])

    def is_own(self, path: str) -> bool:
        """Whether this step was the last to change the path."""
        return path in self.changed and self._of(path)[-1].step == self._step

    def may_be_edited(self, path: str, content: Content) -> None:
        """Note a file's ctime, which spares hashing it again if it is opened and not written."""
        if content.size >= LARGE_BYTES:
            for file in open_each(self._session.files.root, [path]):
                version = version_of_status(file.status)
                self._hashed[path] = file.status.st_ctime_ns, content._replace(version=version)

    def hash_ahead(self) -> None:
        """Hash small new files while the code goes on, so that its end need not wait for that."""
        paths = list(itertools.islice(self.changed, self._hashed_ahead, None))
        self._hashed_ahead += len(paths)
        self.catch_up()
        settled = time.time_ns() - CLOCK_TICK_NANOSECONDS
        for file in open_each(self._session.files.root, paths):
            if file.status.st_size < LARGE_BYTES and file.status.st_ctime_ns < settled:
                self._hashed[file.path] = file.status.st_ctime_ns, file.content(self._hashes)

    def hash_of(self, file: FileState) -> str | None:
        """Of a file that has been changed since this step saw it."""
        states = (change.was for change in self._by_path.get(file.path, ()) if change.was)
        return next((was.sha256 for was in states if was.version == file.version), None)

    def replaced(self, steps: Set[str]) -> Iterator[tuple[str, Content]]:
        for path in self._overwritten:
            last = None
            for change in self._of(path):
                if change.was and change.step in steps and last not in steps:
                    yield path, change.was
                last = change.step

    def is_quick(self) -> bool:
        unread = self._session.changes.end - self._offset
        if len(self.changed) + len(self.reads) > QUICK_FILES or unread > QUICK_LOG_BYTES:
            return False
        self.catch_up()
        files = status_of_each(self._session.files.root, self._used())
        return self._hashes.is_quick((s.st_size, version_of_status(s)) for _, s in files)

    def effects(self) -> Effects:
        # Files first and the log second: whatever changes a file in between is in the log by then.
        now = self._contents(self._used())
        self.catch_up()
        effects, present = Effects(), {content.version for content in now.values()}
        for at, path in self.reads:
            if content := self._content_read(path, at, now.get(path)):
                effects.inputs.append(content.at(path))
        for path in self.changed:
            if path in now and path not in self._overwritten and len(self._by_path[path]) == 1:
                effects.outputs.append(now[path].at(path))  # As most are: new, and left alone.
            else:
                self._add_effects(effects, path, now.get(path), present)
        read = {to_json_value(path) for _, path in self.reads} if effects.unread else set()
        effects.unread = [path for path in effects.unread if path not in read]
        return effects

    def _used(self) -> list[str]:
        return [*self.changed, *(path for _, path in self.reads)]

    def _add_effects(
        self, effects: Effects, path: str, now: Content | None, present: Set[str]
    ) -> None:
        written: list[Content] = []
        existed, after = False, None
        for change, is_first, after in self._own_changes(path, now):
            was, is_edit = change.was, change.how in ("edit", "hold")
            is_same = bool(was and after and _is_unchanged(was, after, is_edit))
            if was and is_first:
                existed = True
                if change.how in NEED_THE_CONTENT or (is_edit and not is_same):
                    effects.inputs.append(was.at(path))
                    is_renamed = change.how == "move" and was.version in present
                    if is_renamed or (is_edit and self._is_appended(path, was, after)):
                        effects.unread.append(to_json_value(path))
            if after and not is_same:
                written.append(after)
        if after and written:
            effects.outputs.append(written.pop().at(path))
        elif not after and (existed or written):
            effects.deleted.append(to_json_value(path))
        effects.earlier_outputs += [content.at(path) for content in written]

    def _is_appended(self, path: str, was: Content, after: Content | None) -> bool:
        is_longer = after and after.size > was.size
        files = open_each(self._session.files.root, [path] if is_longer else [])
        return any(self._hashes.of_start(f.descriptor, was.size) == was.sha256 for f in files)

    def _own_changes(
        self, path: str, now: Content | None
    ) -> Iterator[tuple[Change, bool, Content | None]]:
        """Each, with whether it follows none of this step's, and with what it left at the path."""
        changes = self._of(path)
        for index, change in enumerate(changes):
            if change.step == self._step:
                is_first = not index or changes[index - 1].step != self._step
                yield change, is_first, changes[index + 1].was if change != changes[-1] else now

    def _content_read(self, path: str, at: float, now: Content | None) -> Content | None:
        """None if the step had written it itself."""
        changes = self._of(path)
        last = next((change for change in reversed(changes) if change.at <= at), None)
        if last and last.step == self._step:
            return last.was if last.how == "hold" else None
        return next((change.was for change in changes if change.at > at), now)

    def _of(self, path: str) -> list[Change]:
        changes = self._by_path.get(path, [])
        if len(changes) > 1:
            changes.sort(key=lambda change: change.at)
        return changes

    def _contents(self, paths: list[str]) -> dict[str, Content]:
        root, found = self._session.files.root, {}
        for path, status in status_of_each(root, self._hashed):
            ctime, content = self._hashed[path]
            if (ctime, content.version) == (status.st_ctime_ns, version_of_status(status)):
                found[path] = content
                self._hashes.remember(content.size, content.version, content.sha256)
            elif content.size >= LARGE_BYTES:
                self._hashes.forget(content.version)  # Code can set a file's mtime back.
        for file in open_each(root, sorted(set(paths) - found.keys())):
            found[file.path] = file.content(self._hashes)
        return found


def _is_unchanged(was: Content, now: Content, is_edit: bool) -> bool:
    """Writing the same bytes anew is a write. Opening a file to edit it is not."""
    if was.sha256 and now.sha256:
        return was.sha256 == now.sha256 and (is_edit or was.version == now.version)
    return was.version == now.version
