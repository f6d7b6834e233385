"""What became of a file after a step read it: renames, appends, replacements and deletion."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

from labrack_shared.paths import in_lab, in_other_session
from labrack_shared.workspace.history import History
from labrack_shared.workspace.steps import FileState, Step

CurrentFile = Callable[[str], FileState | None]
"""The file that is at a path now, with its hash and `made_by`. None if there is none."""
Moves = dict[tuple[str, str], list[str]]
"""Where a step put what it took from a path, by that path and the content."""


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
        self._renames: dict[tuple[str, str], list[tuple[int, str]]] = {}
        """By a path and its content."""
        self._moved_by: dict[int, Moves] = {}
        self._written: dict[str, FileState | None] = {}
        self._outputs: dict[int, dict[str, FileState]] = {}

    def is_unchanged(self, file: FileState) -> bool:
        """Whether it is certain that `latest` finds no other content, whichever step read it."""
        if in_other_session(file.path):
            return False
        last = self._current(file.path) or self._last_written(file.path)
        return (last is None or file.is_same_as(last)) and not self._renames_of(file.path, file)

    def latest(self, file: FileState, reader: int) -> FileState | None:
        """The last file to stand in an input's place. None if it was deleted as it was read.

        Where another file has taken a renamed one's name, that is what replaces it, except for
        the step that renamed it.
        """
        if in_other_session(file.path):
            return self._current(file.path) or self._last_seen(file, reader)
        path, since = file.path, reader - 1
        while True:
            if not (found := self._current(path)) and (written := self._last_written(path)):
                is_later = (written.made_by or 0) > max(since, file.made_by or reader)
                found = written if is_later else None
            is_taken = since < reader and (path, file.content) in self._moves(reader)
            renames = self._renames_of(path, file) if is_taken or not found else []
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
        began = self._history.step(reader).started
        found = [*self._sightings.get(file.place, ()), *self._sightings.get(file.version, ())]
        since = [each for each in found if each.seen >= began or each.file.content == file.content]
        if not since:
            return None
        last: Sighting = max(since, key=lambda s: (s.by, not in_other_session(s.file.path)))
        if in_other_session(last.file.path):
            return last.file
        return self.latest(last.file, last.by) or last.file

    @cached_property
    def _sightings(self) -> dict[str, list[Sighting]]:
        """By the file's `place`, and by its version, which a rename keeps."""
        found: dict[str, list[Sighting]] = defaultdict(list)
        for step in map(self._history.step, self._history.index.numbers_where("copies_in")):
            for place, now in step.changed_there.items():
                self._history.link(now)
                found[place].append(Sighting(step.started, step.number, now))
            for copy in step.outputs:
                if in_other_session(step.copied.get(copy.path, "")):
                    for original, taker in self._history.originals(copy):
                        for key in (original.place, original.version):
                            found[key].append(Sighting(taker.started, step.number, copy))
        return found

    def _last_written(self, path: str) -> FileState | None:
        if path not in self._written:
            index, written = self._history.index, None
            number: int | None = index.last + 1
            while not written and number and (number := index.last_output(path, before=number)):
                if number not in self._outputs:
                    self._outputs[number] = {f.path: f for f in self._history.step(number).outputs}
                written = self._outputs[number].get(path)
            self._written[path] = written
        return self._written[path]

    def _renames_of(self, path: str, file: FileState) -> list[tuple[int, str]]:
        """The steps that took the file's content away from a path, each with where to."""
        if (key := (path, file.content)) not in self._renames:
            takers = self._history.index.takers(*key)
            moves = ((number, to) for number in takers for to in self._moves(number).get(key, ()))
            self._renames[key] = list(moves)
        return self._renames[key]

    def _moves(self, number: int) -> Moves:
        if number not in self._moved_by:
            self._moved_by[number] = _moves_of(self._history.step(number))
        return self._moved_by[number]


def _moves_of(step: Step) -> Moves:
    written = {file.path: file for file in step.outputs}
    by_content = {file.content: file.path for file in step.outputs}
    by_version = {file.version: file.path for file in step.outputs}
    deleted = set(step.deleted)
    moves: Moves = defaultdict(list)
    for file in step.inputs:
        new = written.get(file.path)
        has_left = file.path in deleted or (new and new.content != file.content)
        if has_left and (to := by_version.get(file.version) or by_content.get(file.content)):
            moves[file.path, file.content].append(to)
    return moves
