"""What became of a file after a step read it: renames, appends, replacements and deletion."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from labrack_shared.workspace.history import History
from labrack_shared.workspace.steps import FileState, Step

CurrentFile = Callable[[str], FileState | None]
"""The file that is at a path now, with its hash and `made_by`. None if there is none."""


class Successions:
    def __init__(self, history: History, current: CurrentFile) -> None:
        self._history, self._current = history, cache(current)
        self._last_written: dict[str, FileState] = {}
        self._renames: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
        """By a path and its content."""
        for step in history.steps:
            self._note(step)

    def latest(self, file: FileState, reader: int) -> FileState | None:
        """The last file to stand in an input's place. None if it was deleted as it was read.

        Where another file has taken a renamed one's name, that is what replaces it, except for
        the step that renamed it.
        """
        path, since = file.path, reader - 1
        while True:
            written = self._last_written.get(path)
            is_later = written and (written.made_by or 0) > max(since, file.made_by or reader)
            found = self._current(path) or (written if is_later else None)
            renames = self._renames.get((path, file.content), ())
            rename = next((each for each in renames if each[0] > since), None)
            if rename is None or (found and rename[0] != reader):
                return found
            since, path = rename

    def makers(self, file: FileState) -> set[int]:
        """The steps that wrote what a file holds, through appends, renames and restores."""
        found, passed = set(), set()
        while file.made_by and file.made_by not in passed:
            passed.add(file.made_by)
            earlier = self._history.carried_from(file)
            if not (earlier and earlier.content == file.content):
                found.add(file.made_by)
            file = earlier or file
        return found

    def _note(self, step: Step) -> None:
        written = {file.path: file for file in step.outputs}
        self._last_written |= written
        by_content = {file.content: file.path for file in step.outputs}
        by_version = {file.version: file.path for file in step.outputs}
        deleted = set(step.deleted)
        for file in step.inputs:
            new = written.get(file.path)
            has_left = file.path in deleted or (new and new.content != file.content)
            if has_left and (to := by_version.get(file.version) or by_content.get(file.content)):
                self._renames[file.path, file.content].append((step.number, to))
