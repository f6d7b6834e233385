"""Every step that some files may depend on, and every input.

Code can use any variable of its interpreter, so it depends on all that ran there before. Those
cells are counted and not read, unless they have inputs that no later cell has shown.
"""

import heapq
import json
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from labrack_shared.workspace.history import History, in_its_session
from labrack_shared.workspace.lazy_list import LazyList
from labrack_shared.workspace.steps import FileState, Step

RECENT_READS = 32
"""How many different lists of inputs are known again when another cell has them."""
FIRST_ROWS = 64


class Before(NamedTuple):
    """The cells before this one. The walk comes to it after the cell's own inputs."""

    cell: Step
    interpreter: str


class StepNumbers(NamedTuple):
    others: list[int]
    """Latest first."""
    last_cells: dict[str, int]
    """Each interpreter's cells up to that one."""
    parts: dict[int, list[str]]
    """Of some of the others, only these paths matter."""

    def steps(self, history: History, first: int | None = None) -> Sequence[Step]:
        """Latest first, after the one with that number, which must be among them.

        A step of `file_copy` is given with only the files that matter here.
        """

        def whole_or_part(number: int) -> Step:
            step = history.step(number)
            return _part_of(step, set(self.parts[number])) if number in self.parts else step

        def steps_from(start: int) -> Iterator[Step]:
            cells = (_cells_from(history, *each) for each in self.last_cells.items())
            rest = (n for n in heapq.merge(self.others, *cells, reverse=True) if n != first)
            if first and not start:
                yield whole_or_part(first)
            yield from map(whole_or_part, islice(rest, max(start - bool(first), 0), None))

        query = "SELECT count(*) FROM steps WHERE interpreter = :i AND number <= :n"
        counts = (history.index.value(query, i=i, n=last) for i, last in self.last_cells.items())
        return LazyList(len(self.others) + sum(counts), steps_from)


class Ancestry:
    def __init__(self, history: History, files: Iterable[FileState], *, all_code: bool = False):
        """With `all_code`, also what lies behind code that only renamed a file."""
        self._history, self._all_code = history, all_code
        self.inputs: list[FileState] = []
        """One that several cells have read may be here only once."""
        self._found: set[int] = set()
        self._cells: dict[str, list[int]] = defaultdict(list)
        """Those of them that ran in each interpreter, in order."""
        self._passed: dict[int, set[str]] = {}
        """Copies, renames and restores, through which a file depends only on its earlier self."""
        self._shown: dict[str, range] = {}
        """By `reads`, the steps for which those inputs have the makers that were followed."""
        self._walk(list(files))

    def widen(self) -> None:
        """Add the code that made its calls or only renamed its files, and all behind that."""
        history, checked = self._history, set[int]()
        while steps := [history.step(n) for n in {*self._found, *self._passed} - checked]:
            checked.update(step.number for step in steps)
            callers = filter(None, (history.number_of(step.called_by) for step in steps))
            self._walk([*callers, *(step.number for step in steps if step.code)])

    def _walk(self, waiting: list[int | FileState | Before]) -> None:
        while waiting:
            met = waiting.pop()
            if isinstance(met, FileState):
                waiting += self._behind_file(met)
            elif isinstance(met, Before):
                waiting += self._next_cell(*met)
            elif met not in self._found:
                waiting += self._behind_step(self._history.step(met))

    def numbers(self) -> StepNumbers:
        last_cells = {interpreter: cells[-1] for interpreter, cells in self._cells.items()}

        def is_cell(number: int) -> bool:
            code = self._history.step(number).code
            return bool(code and number <= last_cells.get(code.interpreter, 0))

        others = sorted((n for n in {*self._found, *self._passed} if not is_cell(n)), reverse=True)
        parts = {n: sorted(self._passed[n]) for n in others if n not in self._found}
        return StepNumbers(others, last_cells, parts)

    def _behind_step(self, step: Step) -> Iterator[int | FileState | Before]:
        self._found.add(step.number)
        self.inputs += step.inputs
        if step.code:
            insort(self._cells[step.code.interpreter], step.number)
            yield Before(step, step.code.interpreter)
        yield from step.inputs
        yield from self._history.calls_of(step)

    def _behind_file(self, file: FileState) -> Iterator[int | FileState]:
        if not (maker := self._history.maker_of(file)):
            return
        earlier, path = self._history.carried_from(file), in_its_session(file.path)
        if not (earlier and earlier.content == file.content) or (self._all_code and maker.code):
            yield maker.number
        elif path not in self._passed.setdefault(maker.number, set()):
            self._passed[maker.number].add(path)
            self.inputs.append(earlier)
            yield earlier

    def _next_cell(self, cell: Step, interpreter: str) -> list[int]:
        """The latest earlier one that can lead to something new."""
        index, number = self._history.index, cell.number
        cells = self._cells[interpreter]
        place = bisect_left(cells, number)
        if (found := cells[place - 1] if place else 0) == number - 1:
            return []
        if cell.inputs:
            reads = index.value("SELECT reads FROM steps WHERE number = :n", n=number)
            makers = [f.made_by for f in cell.inputs if f.made_by and f.made_by < number]
            self._shown.pop(reads, None)
            self._shown[reads] = range(max(makers, default=0) + 1, number)
            if len(self._shown) > RECENT_READS:
                del self._shown[next(iter(self._shown))]
        shown = {reads: steps.start for reads, steps in self._shown.items() if number - 1 in steps}
        query = """SELECT number FROM steps INDEXED BY reading
            WHERE interpreter = :i AND number < :n AND number > :found AND reads IS NOT NULL
            AND (number < :start OR reads NOT IN (SELECT value FROM json_each(:shown)))
            ORDER BY number DESC LIMIT 1"""
        rows = index.rows(
            query,
            i=interpreter,
            n=number,
            found=found,
            start=max(shown.values(), default=0),
            shown=json.dumps(list(shown)),
        )
        return [earlier for (earlier,) in rows]


def _cells_from(history: History, interpreter: str, last: int) -> Iterator[int]:
    query = """SELECT number FROM steps WHERE interpreter = :i AND number <= :n
        ORDER BY number DESC LIMIT :rows"""
    rows = FIRST_ROWS
    while found := history.index.rows(query, i=interpreter, n=last, rows=rows):
        yield from (number for (number,) in found)
        last, rows = found[-1][0] - 1, 2 * rows


def _part_of(step: Step, paths: set[str]) -> Step:
    if not step.copied:
        return step
    copied = {to: source for to, source in step.copied.items() if in_its_session(to) in paths}
    sources = set(copied.values())
    files = {
        "copied": copied,
        "inputs": [file for file in step.inputs if file.path in sources],
        "outputs": [file for file in step.outputs if file.path in copied],
        "deleted": [path for path in step.deleted if path in sources],
    }
    return step.model_copy(update=files)
