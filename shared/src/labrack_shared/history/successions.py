"""What became of a file after a step read it: renames, appends, replacements and deletion."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from labrack_shared.paths import in_lab, in_other_session
from labrack_shared.workspace.history import History
from labrack_shared.workspace.steps import FileState, Step

CurrentFile = Callable[[str], FileState | None]
"""The file that is at a path now, with its hash and `made_by`. None if there is none."""


class Sighting(NamedTuple):
    """What a copy has shown of a file in another session."""

    seen: float
    by: int
    """The number of the step that made the copy here."""
    file: FileState
    """The copy, or the file itself if only its results were copied."""


class Successions:
    def __init__(self, history: History, current: CurrentFile) -> None:
        self._history = history
        self._current: CurrentFile = cache(current)
        self._last_written: dict[str, FileState] = {}
        self._renames: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
        """By a path and its content."""
        self._sightings: dict[str, list[Sighting]] = defaultdict(list)
        """By the file's `place`, and by its version, which a rename keeps."""
        for step in history.steps:
            if not step.ran_in:
                self._note(step)
                self._note_sightings(step)

    def latest(self, file: FileState, reader: int) -> FileState | None:
        """The last file to stand in an input's place. None if it was deleted as it was read.

        Where another file has taken a renamed one's name, that is what replaces it, except for
        the step that renamed it.
        """
        if in_other_session(file.path):
            return self._current(file.path) or self._last_seen(file, reader)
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

    def lab_original(self, file: FileState) -> tuple[FileState, int] | None:
        """The lab file of which this is a copy, and the number of the step that read it."""
        originals = self._history.originals(file)
        return next(((each, step.number) for each, step in originals if in_lab(each.path)), None)

    def makers(self, file: FileState) -> set[int]:
        """The steps that wrote what a file holds, through appends, copies, renames and restores."""
        found, passed = set(), set()
        while file.made_by and file.made_by not in passed:
            passed.add(file.made_by)
            earlier = self._history.carried_from(file)
            if not (earlier and earlier.content == file.content):
                found.add(file.made_by)
            file = earlier or file
        return found

    def _last_seen(self, file: FileState, reader: int) -> FileState | None:
        """An input in another session is followed to its copy here, if it has one."""
        began = self._history.steps[reader - 1].started
        found = [*self._sightings.get(file.place, ()), *self._sightings.get(file.version, ())]
        since = [each for each in found if each.seen >= began or each.file.content == file.content]
        if not since:
            return None
        last: Sighting = max(since, key=lambda s: (s.by, not in_other_session(s.file.path)))
        if in_other_session(last.file.path):
            return last.file
        return self.latest(last.file, last.by) or last.file

    def _note_sightings(self, step: Step) -> None:
        for place, now in step.changed_there.items():
            self._history.link(now)
            self._sightings[place].append(Sighting(step.started, step.number, now))
        for copy in step.outputs:
            if in_other_session(step.copied.get(copy.path, "")):
                for original, taker in self._history.originals(copy):
                    for key in (original.place, original.version):
                        self._sightings[key].append(Sighting(taker.started, step.number, copy))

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
