"""Each cell's sources of variables, kept in the index of steps so that its code is read once."""

import json
from collections.abc import Callable, Iterator, MutableMapping
from functools import partial
from typing import Any, TypeVar

from labrack_shared.history.variables import Variables
from labrack_shared.history.variables.names import Names
from labrack_shared.workspace.history import History
from labrack_shared.workspace.step_index import StepIndex

T = TypeVar("T")

BATCH_CELLS = 200
MAX_READERS = 16
"""A cell with more behind it is not skipped, or each later cell's row would name them all."""


class IndexedVariables:
    def __init__(self, history: History) -> None:
        self._history, self._index = history, history.index

    def sources(self, number: int) -> list[int]:
        """The steps that last set the variables that a step uses."""
        return self._of(number, "sources")

    def readers(self, number: int) -> list[int]:
        """The same, but with the sources of a cell in its place if it has no inputs or calls."""
        return self._of(number, "readers")

    def _of(self, number: int, column: str) -> list[int]:
        if not (code := self._history.step(number).code):
            return []
        query = f"SELECT {column} FROM variable_sources WHERE interpreter = :i AND step = :n"
        while (found := self._index.value(query, i=code.interpreter, n=number)) is None:
            if not self._has_more(code.interpreter, number):
                return []  # A further line of the step has just put it in another interpreter.
            self._index.update(partial(self._add_cells, code.interpreter, number))
        return list(json.loads(found))

    def _has_more(self, interpreter: str, number: int) -> bool:
        query = "SELECT 1 FROM steps WHERE number = :n AND interpreter = :i"
        return bool(self._index.value(query, i=interpreter, n=number))

    def _add_cells(self, interpreter: str, until: int) -> None:
        index = self._index
        set_by = Stored(index, interpreter, "set_by", int, int)
        functions = Stored(index, interpreter, "functions", _to_text, _from_text)
        query = f"""SELECT number FROM steps WHERE interpreter = :i AND number <= :n AND number >
            (SELECT coalesce(max(step), 0) FROM variable_sources WHERE interpreter = :i)
            ORDER BY number LIMIT {BATCH_CELLS}"""
        for (number,) in index.rows(query, i=interpreter, n=until):
            step = index.step(number)
            inputs = {file.path for file in step.inputs}
            calls = index.rows("SELECT number FROM steps WHERE called_by = :id", id=step.id)
            handed = (file for (call,) in calls for file in index.step(call).outputs)
            step.inputs += [file for file in handed if file.path not in inputs]
            sources = sorted(Variables(set_by, functions).run(step))
            readers = sorted({each for source in sources for each in self._instead_of(source)})
            row = interpreter, number, json.dumps(sources), json.dumps(readers)
            index.insert("variable_sources", [row])

    def _instead_of(self, number: int) -> list[int]:
        query = """SELECT readers FROM steps s JOIN variable_sources v
            ON v.interpreter = s.interpreter AND step = number
            WHERE number = :n AND reads IS NULL"""
        found = self._index.value(query, n=number)
        readers: list[int] = json.loads(found) if found else [number]
        return readers if len(readers) <= MAX_READERS else [number]


class Stored(MutableMapping[str, T]):
    """Something about each variable of an interpreter."""

    def __init__(
        self,
        index: StepIndex,
        interpreter: str,
        kind: str,
        dump: Callable[[T], object],
        load: Callable[[Any], T],
    ) -> None:
        self._index, self._dump, self._load = index, dump, load
        self._interpreter, self._kind = interpreter, kind

    def _rows(self, action: str, name: str | None = None) -> list[Any]:
        query = f"{action} FROM variables WHERE interpreter = :i AND kind = :kind"
        if name is not None:
            query, name = f"{query} AND name = :name", json.dumps(name)
        return self._index.rows(query, i=self._interpreter, kind=self._kind, name=name)

    def __getitem__(self, name: str) -> T:
        if not (rows := self._rows("SELECT value", name)):
            raise KeyError(name)
        return self._load(rows[0][0])

    def __setitem__(self, name: str, value: T) -> None:
        # As JSON, since a name that is taken from a string in the code may be no valid text.
        row = self._interpreter, self._kind, json.dumps(name), self._dump(value)
        self._index.insert("variables", [row])

    def __delitem__(self, name: str) -> None:
        self._rows("DELETE", name)

    def __iter__(self) -> Iterator[str]:
        return (json.loads(name) for (name,) in self._rows("SELECT name"))

    def __len__(self) -> int:
        return int(self._rows("SELECT count(*)")[0][0])


def _to_text(names: Names) -> str:
    return json.dumps([list(names.uses), list(names.changes), list(names.receivers)])


def _from_text(text: str) -> Names:
    uses, changes, receivers = map(set, json.loads(text))
    return Names(uses=uses, changes=changes, receivers=receivers)
