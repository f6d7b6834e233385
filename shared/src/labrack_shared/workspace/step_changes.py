"""What one step read, wrote and deleted, from its own changes and those of others meanwhile."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from labrack_shared.formatting import to_json_value
from labrack_shared.workspace.changes import Change, Content
from labrack_shared.workspace.hashes import LARGE_BYTES, Hashes
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import FileState, version_of_status
from labrack_shared.workspace.stored_files import open_each

NEED_THE_CONTENT = ("edit", "move")


@dataclass
class Effects:
    inputs: list[FileState] = field(default_factory=list)
    outputs: list[FileState] = field(default_factory=list)
    earlier_outputs: list[FileState] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)


class StepChanges:
    """Follows the session's log of changes from `start` on."""

    def __init__(self, session: Session, step: str, hashes: Hashes, start: int) -> None:
        self._session, self._step, self._hashes = session, step, hashes
        self.start = self._offset = start
        self._by_path: dict[str, list[Change]] = {}
        self.changed: dict[str, None] = {}
        """The paths that this step has changed, in order."""
        self.reads: list[tuple[float, str]] = []
        self._unedited: dict[str, tuple[int, Content]] = {}

    def catch_up(self) -> None:
        changes, self._offset = self._session.changes.since(self._offset)
        self.add(changes)

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            if change.how != "purge":
                self._by_path.setdefault(change.path, []).append(change)
                if change.step == self._step:
                    self.changed[change.path] = None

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
                self._unedited[path] = file.status.st_ctime_ns, content._replace(version=version)

    def hash_of(self, file: FileState) -> str | None:
        """Of a file that has been changed since this step saw it."""
        states = (change.was for change in self._by_path.get(file.path, ()) if change.was)
        return next((was.sha256 for was in states if was.version == file.version), None)

    def replaced(self) -> Iterator[tuple[str, Content]]:
        """What others, or earlier steps, had left at the paths that this step has changed."""
        for path in self.changed:
            for change, is_first, _ in self._own_changes(path, None):
                if is_first and change.was:
                    yield path, change.was

    def effects(self) -> Effects:
        # Files first and the log second: whatever changes a file in between is in the log by then.
        now = self._contents([*self.changed, *(path for _, path in self.reads)])
        self.catch_up()
        effects = Effects()
        for at, path in self.reads:
            if content := self._content_read(path, at, now.get(path)):
                effects.inputs.append(content.at(path))
        for path in self.changed:
            self._add_effects(effects, path, now.get(path))
        return effects

    def _add_effects(self, effects: Effects, path: str, now: Content | None) -> None:
        written: list[Content] = []
        existed, after = False, None
        for change, is_first, after in self._own_changes(path, now):
            was, is_edit = change.was, change.how in ("edit", "hold")
            is_same = bool(was and after and _is_unchanged(was, after, is_edit))
            if was and is_first:
                existed = True
                if change.how in NEED_THE_CONTENT or (is_edit and not is_same):
                    effects.inputs.append(was.at(path))
            if after and not is_same:
                written.append(after)
        if after and written:
            effects.outputs.append(written.pop().at(path))
        elif not after and (existed or written):
            effects.deleted.append(to_json_value(path))
        effects.earlier_outputs += [content.at(path) for content in written]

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
        found = {}
        for file in open_each(self._session.files.root, sorted(set(paths))):
            if file.path in self._unedited:
                ctime, content = self._unedited[file.path]
                status = file.status
                if (ctime, content.version) == (status.st_ctime_ns, version_of_status(status)):
                    found[file.path] = content
                    continue
                self._hashes.forget(content.version)  # Code can set a file's mtime back.
            found[file.path] = file.content(self._hashes)
        return found


def _is_unchanged(was: Content, now: Content, is_edit: bool) -> bool:
    """Writing the same bytes anew is a write. Opening a file to edit it is not."""
    if was.sha256 and now.sha256:
        return was.sha256 == now.sha256 and (is_edit or was.version == now.version)
    return was.version == now.version
