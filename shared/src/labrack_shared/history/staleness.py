"""Which results are out of date: those that depend on a file which now has other content.

- A step depends on the files that it read, and on the steps that set the variables that it uses.
  Where it reads a file anew, that counts in place of an earlier read behind those variables.
- A change does not count for the step that made it: that is an edit, or a file made from itself.
- A file that a step only appended to or renamed passes nothing on to its other results.
- An input that was renamed is followed to its new name. Of a deleted one, its last content counts.
- An input that was made again with the same content, from current inputs, passes nothing on.
- A copy depends on what its original depended on. That of a lab file depends on the lab file.
- An input in another session is judged by its copy here, or by what the last copy found there.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial, reduce
from operator import or_
from typing import NamedTuple

from labrack_shared.history.successions import CurrentFile, Successions
from labrack_shared.history.variables.indexed import IndexedVariables
from labrack_shared.workspace.ancestry import Ancestry
from labrack_shared.workspace.history import History
from labrack_shared.workspace.steps import FileState, Step

Units = frozenset[int]
"""A call has its arguments from the code that made it, so the two count as one *unit*."""


@dataclass(frozen=True)
class ChangedInput:
    read: FileState
    """The file as a step read it."""
    read_by: int | None
    """That step's number. None for a step of the shared session behind a reader's result."""
    now: FileState
    """The file as it is now, or was last. Its `made_by` is the step that changed it."""


class Reads(NamedTuple):
    """Sets of changed reads, as the bits of a number, since each step has its own."""

    stale: int = 0
    """Those that a step depends on."""
    covered: int = 0
    """Those of every path that it has from files, whatever was read there."""

    def __or__(self, other: "Reads") -> "Reads":
        return Reads(self.stale | other.stale, self.covered | other.covered)


class PathGroup(NamedTuple):
    """Paths that the same units read and wrote share their bits, which keeps the sets small."""

    readers_of_earlier: Units
    readers: Units
    writers: Units
    """Those that wrote the present content."""


def is_surely_current(history: History, current: CurrentFile, ancestry: Ancestry) -> bool:
    """Whether nothing at all behind a result has changed, which takes no reading of code.

    It widens the result's `ancestry`.
    """
    ancestry.widen()
    return all(map(Successions(history, current).is_unchanged, ancestry.inputs))


class Staleness:
    """Judges `results`, which `History.link` has linked to their steps."""

    def __init__(self, history: History, current: CurrentFile, results: Iterable[FileState]):
        self._history, self._successions = history, Successions(history, current)
        self._members = cache(partial(_members_of, history))
        self._variables: dict[int, list[int]] = {}
        self._sources: dict[int, set[tuple[Units, Units]]] = {}
        """For each unit, the makers of its inputs, each with any that have made the same again."""
        self._reads: dict[str, list[tuple[int, ChangedInput | None]]] = defaultdict(list)
        self.unchanged: list[FileState] = []
        """The inputs behind the results that are still as they were read."""
        makers = {unit for file in results for unit in self._makers(file)}
        self._trace(set(makers), IndexedVariables(history).readers)
        if self._is_rewritten_by_skipped_cell():
            self._sources, self._reads, self.unchanged = {}, defaultdict(list), []
            self._trace(makers, IndexedVariables(history).sources)
        self._by_bit: list[list[ChangedInput]] = []
        self._found: dict[int, Reads] = {}
        self._propagate(*self._number_reads())

    def changed_inputs(self, *results: FileState) -> Iterator[ChangedInput]:
        """Each content once, and none for results that are up to date."""
        stale = self._behind({unit for file in results for unit in self._makers(file)}).stale
        told: set[tuple[str, str]] = set()
        for original in filter(None, map(self._successions.lab_original, results)):
            now = self._successions.latest(*original)
            if now and not original[0].is_same_as(now):
                yield ChangedInput(*original, now)
        while stale:
            for change in self._by_bit[(stale & -stale).bit_length() - 1]:
                if (key := (change.read.path, change.read.content)) not in told:
                    told.add(key)
                    yield change
            stale &= stale - 1

    def _makers(self, file: FileState) -> Units:
        return frozenset(_unit_of(self._history, n) for n in self._successions.makers(file))

    def _is_rewritten_by_skipped_cell(self) -> bool:
        """A cell that reads no file only passes changes on, unless it made one of them."""
        changed = {c.now.path: c.now for reads in self._reads.values() for _, c in reads if c}
        return any(map(self._history.index.is_written_without_reading, changed.values()))

    def _behind(self, units: Iterable[int]) -> Reads:
        return reduce(or_, (self._found.get(unit, Reads()) for unit in units), Reads())

    def _trace(self, waiting: set[int], variables: Callable[[int], list[int]]) -> None:
        """Compare the inputs of these units, and of all behind them, with the present files."""
        while waiting:
            if (unit := waiting.pop()) in self._sources:
                continue
            sources = self._sources[unit] = set()
            for step in self._members(unit):
                for file, reader in self._read_by(step):
                    if (makers := self._makers(file)) == {unit}:
                        continue
                    now, remakers = self._successions.latest(file, reader), Units()
                    if now and file.is_same_as(now):
                        self.unchanged.append(file)
                        remakers = self._makers(now)
                        self._reads[now.path].append((unit, None))
                    elif now:
                        self._reads[now.path].append((unit, ChangedInput(file, reader, now)))
                    sources.add((makers, remakers))
            self._variables[unit] = variables(unit)
            waiting.update(*(a | b for a, b in sources), self._variables[unit])

    def _read_by(self, step: Step) -> Iterator[tuple[FileState, int]]:
        for file in step.read:
            yield file, step.number
            if original := self._successions.lab_original(file):
                yield original

    def _number_reads(self) -> tuple[dict[int, Reads], dict[int, int]]:
        """Each unit's own reads, and all reads of the paths whose present content it wrote."""
        own: dict[int, Reads] = defaultdict(Reads)
        rewritten: dict[int, int] = defaultdict(int)
        for group, changes in self._groups().items():
            covered = ((1 << len(changes)) - 1) << len(self._by_bit)
            for unit, of_unit in changes.items():
                own[unit] |= Reads(stale=1 << len(self._by_bit))
                self._by_bit.append(of_unit)
            for unit in group.readers:
                own[unit] |= Reads(covered=covered)
            for unit in group.writers:
                rewritten[unit] |= covered
        return own, rewritten

    def _groups(self) -> dict[PathGroup, dict[int, list[ChangedInput]]]:
        """The changed reads of each group, by their unit."""
        writers: dict[tuple[str, str], set[int]] = defaultdict(set)
        for unit in self._sources:
            for file in (file for step in self._members(unit) for file in step.outputs):
                if file.path in self._reads:
                    writers[file.path, file.content].add(unit)
        groups: dict[PathGroup, dict[int, list[ChangedInput]]] = {}
        for path, reads in self._reads.items():
            if changes := {unit: change for unit, change in reads if change}:
                now = next(iter(changes.values())).now
                last = writers[path, now.content] | writers[path, now.version] | self._makers(now)
                key = PathGroup(Units(changes), Units(unit for unit, _ in reads), Units(last))
                group = groups.setdefault(key, defaultdict(list))
                for unit, change in changes.items():
                    group[unit].append(change)
        return groups

    def _propagate(self, own: dict[int, Reads], rewritten: dict[int, int]) -> None:
        # Twice, since a step that made an input again comes after the step that read it.
        for unit in sorted(self._sources) * 2 if self._by_bit else ():
            self._history.index.work.give_way()
            reads = own[unit]
            for makers, remakers in self._sources[unit]:
                is_judged = remakers and remakers <= self._found.keys()
                is_remade = is_judged and not self._behind(remakers).stale
                reads |= self._behind(remakers if is_remade else makers)
            held = self._behind(self._variables.get(unit, ()))
            stale = (reads.stale | (held.stale & ~reads.covered)) & ~rewritten[unit]
            self._found[unit] = Reads(stale, reads.covered | held.covered)


def _unit_of(history: History, number: int) -> int:
    return history.number_of(history.step(number).called_by) or number


def _members_of(history: History, unit: int) -> list[Step]:
    own = [unit] if _unit_of(history, unit) == unit else []
    return list(map(history.step, sorted({*own, *history.calls_of(history.step(unit))})))
