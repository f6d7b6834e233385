"""Keeping what a long trace has found, so that its further pages and the next read are quick.

A trace follows from the steps and from what is now at the paths that it looked at. It holds until
one of those paths changes, or a line of the log could alter how the earlier steps are linked.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from labrack_shared.history.staleness import ChangedInput
from labrack_shared.history.successions import CurrentFile
from labrack_shared.workspace.ancestry import StepNumbers
from labrack_shared.workspace.history import History
from labrack_shared.workspace.lazy_list import LazyList
from labrack_shared.workspace.steps import FileState

T = TypeVar("T")

FIELDS = tuple(FileState.model_fields)
KEPT_TRACES = 4
CHECKED_STEPS = 16
"""Once this many later steps were found not to matter, that is noted too."""


class Trace(NamedTuple):
    steps: StepNumbers
    origins: Sequence[FileState]
    changed_inputs: Sequence[ChangedInput]


class KeptTrace:
    """That of one file, which `History.link` has linked."""

    def __init__(self, history: History, file: FileState) -> None:
        self._index, self._key = history.index, json.dumps(_file_row(file))
        self._further_lines = self._index.further_lines()
        self._seen: dict[str, Any] = {}

    def watching(self, current: CurrentFile) -> CurrentFile:
        """For the trace that is to be kept, which follows from this look at the files alone."""
        self._seen = {}

        def watched(path: str) -> FileState | None:
            self._seen.setdefault(path, _file_row(now) if (now := current(path)) else None)
            return now

        return watched

    def keep(self, trace: Trace) -> None:
        index, (others, cells, parts) = self._index, trace.steps
        steps = json.dumps([others, cells, list(parts.items())])
        origins = self._lines(map(_file_row, trace.origins))
        rows = ([_file_row(c.read), c.read_by, _file_row(c.now)] for c in trace.changed_inputs)
        found = json.dumps(self._seen), steps, origins, self._lines(rows)

        def store() -> None:
            index.insert("traces", [(self._key, index.last, self._further_lines, *found)])
            latest = f"SELECT rowid FROM traces ORDER BY rowid DESC LIMIT {KEPT_TRACES}"
            index.rows(f"DELETE FROM traces WHERE rowid NOT IN ({latest})")

        index.update(store)

    def recall(self, current: CurrentFile) -> Trace | None:
        """None unless it still holds."""
        query = """SELECT as_of, seen, steps, origins, changes FROM traces
            WHERE file = :file AND further_lines = :lines AND as_of <= :last"""
        index = self._index
        for as_of, seen, steps, *lists in index.rows(
            query, file=self._key, lines=self._further_lines
        ):
            self._seen = json.loads(seen)
            if self._is_same_since(as_of, current):
                others, cells, parts = json.loads(steps)
                origins, changes = _from_lines(lists[0], _file), _from_lines(lists[1], _change)
                trace = Trace(StepNumbers(others, cells, dict(parts)), origins, changes)
                if index.last - as_of >= CHECKED_STEPS:
                    self.keep(trace)
                return trace
        return None

    def _is_same_since(self, as_of: int, current: CurrentFile) -> bool:
        for number in range(self._index.last, as_of, -1):
            ((step, calls),) = self._index.steps([number])
            changed = {*step.deleted, *(file.path for file in step.written)}
            is_tied = calls or step.called_by or step.ran_in or step.copied or step.changed_there
            if is_tied or changed & self._seen.keys() or self._index.tells_of_earlier(step, as_of):
                return False
        now = ((current(path), then) for path, then in self._seen.items())
        return all((_file_row(file) if file else None) == then for file, then in now)

    def _lines(self, rows: Iterable[object]) -> str:
        lines = []
        for row in rows:
            self._index.work.give_way()
            lines.append(json.dumps(row))
        return "\n".join(lines)


def _from_lines(text: str, make: Callable[[Any], T]) -> Sequence[T]:
    lines = text.split("\n") if text else []
    return LazyList(len(lines), lambda start: map(make, map(json.loads, lines[start:])))


def _file_row(file: FileState) -> list[Any]:
    return [getattr(file, name) for name in FIELDS]


def _file(row: list[Any]) -> FileState:
    return FileState(**dict(zip(FIELDS, row, strict=True)))


def _change(row: list[Any]) -> ChangedInput:
    return ChangedInput(_file(row[0]), row[1], _file(row[2]))
