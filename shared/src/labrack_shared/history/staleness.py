"""Which results are out of date: those that depend on a file which now has other content.

- Code depends on what its interpreter read before, but of each path only on the latest read.
- A change does not count for a result that depends on the step which made it, if that step
  depends on the old content: that is an edit in place, an append, or a file made from itself.
  Nor do later appends to a file that this step appended to, as to a log.
- An input that was renamed is followed to its new name. Of a deleted one, its last content counts.
- An input that was made again with the same content, from current inputs, passes nothing on.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from labrack_shared.history.successions import CurrentFile, Successions
from labrack_shared.workspace.history import History
from labrack_shared.workspace.steps import FileState, Step


@dataclass(frozen=True)
class ChangedInput:
    read: FileState
    """The file as a step read it."""
    read_by: int
    """That step's number."""
    now: FileState
    """The file as it is now, or was last. Its `made_by` is the step that changed it."""


class Reads(NamedTuple):
    """Sets of changed reads, as the bits of a number, since each step has its own."""

    changed: int = 0
    """Those that a step depends on."""
    alike: int = 0
    """These, and other steps' reads of the same contents."""
    covered: int = 0
    """Those of every path that it depends on, whatever was read there."""
    excused: int = 0
    """Those whose change was the work of a step that it depends on."""

    def __or__(self, other: "Reads") -> "Reads":
        return Reads(*map(int.__or__, self, other))

    @property
    def stale(self) -> int:
        return self.changed & ~self.excused


class PathGroup(NamedTuple):
    """Paths that the same units read and wrote share their bits, which keeps the sets small."""

    by_content: tuple[frozenset[int], ...]
    """The units that read each earlier content."""
    readers: frozenset[int]
    writers: frozenset[int]
    """Those that wrote the present content, or that led up to it by appending."""


class Staleness:
    """Judges `results`, which `History.link` has linked to their steps."""

    def __init__(self, history: History, current: CurrentFile, results: Iterable[FileState]):
        # A call has its arguments from the code that made it, so the two count as one *unit*.
        by_id = {step.id: step.number for step in history.steps}
        self._unit = {s.number: by_id.get(s.called_by or "", s.number) for s in history.steps}
        self._members: dict[int, list[Step]] = defaultdict(list)
        self._previous: dict[int, int] = {}
        self._successions = Successions(history.steps, current)
        latest: dict[str, int] = {}
        for step in history.steps:
            self._members[self._unit[step.number]].append(step)
            if step.code:
                self._previous[step.number] = latest.get(step.code.interpreter, 0)
                latest[step.code.interpreter] = step.number
        self._sources: dict[int, set[tuple[int, int]]] = {}
        """For each unit, the makers of its inputs, each with any that has made the same again."""
        self._reads: dict[str, list[tuple[int, ChangedInput | None]]] = defaultdict(list)
        self._trace({self._maker(file) for file in results})
        self._by_bit: list[list[ChangedInput]] = []
        self._found = self._propagate(*self._number_reads())

    def changed_inputs(self, result: FileState) -> Iterator[ChangedInput]:
        """Each content once, and none for a result that is up to date."""
        stale = self._found.get(self._maker(result), Reads()).stale
        told: set[tuple[str, str]] = set()
        while stale:
            for change in self._by_bit[(stale & -stale).bit_length() - 1]:
                if (key := (change.read.path, change.read.content)) not in told:
                    told.add(key)
                    yield change
            stale &= stale - 1

    def _maker(self, file: FileState) -> int:
        return self._unit.get(file.made_by or 0, 0)

    def _trace(self, waiting: set[int]) -> None:
        """Compare the inputs of these units, and of all behind them, with the present files."""
        while waiting:
            if not (unit := waiting.pop()) or unit in self._sources:
                continue
            sources = self._sources[unit] = set()
            for step in self._members[unit]:
                for file in step.inputs:
                    if (maker := self._maker(file)) == unit:
                        continue
                    now, remaker = self._successions.latest(file, step.number), 0
                    if now and file.content in (now.sha256, now.version):
                        remaker = self._maker(now)
                        self._reads[now.path].append((unit, None))
                    elif now:
                        self._reads[now.path].append((unit, ChangedInput(file, step.number, now)))
                    sources.add((maker, remaker))
            waiting.update(*sources, [self._previous.get(unit, 0)])

    def _number_reads(self) -> tuple[dict[int, Reads], dict[int, int]]:
        """Each unit's own reads, and all reads of the paths whose present content it wrote."""
        own: dict[int, Reads] = defaultdict(Reads)
        rewritten: dict[int, int] = defaultdict(int)
        for (by_content, readers, writers), changes in self._groups().items():
            covered = 0
            for place, units in enumerate(by_content):
                alike = ((1 << len(units)) - 1) << len(self._by_bit)
                covered |= alike
                for unit in units:
                    own[unit] |= Reads(changed=1 << len(self._by_bit), alike=alike)
                    self._by_bit.append(changes[place, unit])
            for unit in readers:
                own[unit] |= Reads(covered=covered)
            for unit in writers:
                rewritten[unit] |= covered
        return own, rewritten

    def _groups(self) -> dict[PathGroup, dict[tuple[int, int], list[ChangedInput]]]:
        """The changed reads of each group, by the place of their content and by their unit."""
        writers: dict[tuple[str, str], set[int]] = defaultdict(set)
        for unit in self._sources:
            for file in (file for step in self._members[unit] for file in step.outputs):
                if file.path in self._reads:
                    writers[file.path, file.content].add(unit)
        groups: dict[PathGroup, dict[tuple[int, int], list[ChangedInput]]] = {}
        for path, reads in self._reads.items():
            by_content: dict[str, dict[int, ChangedInput]] = defaultdict(dict)
            for unit, change in reads:
                if change:
                    by_content[change.read.content][unit], now = change, change.now
            if not by_content:
                continue
            appenders = {self._unit[number] for number in self._successions.appenders(now)}
            key = PathGroup(
                tuple(map(frozenset, by_content.values())),
                frozenset(unit for unit, _ in reads),
                frozenset(writers[path, now.content] | writers[path, now.version] | appenders),
            )
            group = groups.setdefault(key, defaultdict(list))
            for place, changes in enumerate(by_content.values()):
                for unit, change in changes.items():
                    group[place, unit].append(change)
        return groups

    def _propagate(self, own: dict[int, Reads], rewritten: dict[int, int]) -> dict[int, Reads]:
        found: dict[int, Reads] = {}
        # Twice, since a step that made an input again comes after the step that read it.
        for unit in sorted(self._sources) * 2 if self._by_bit else ():
            reads = own[unit]
            for maker, remaker in self._sources[unit]:
                is_remade = remaker in found and not found[remaker].stale and remaker != maker
                reads |= found.get(remaker if is_remade else maker, Reads())
            before = found.get(self._previous.get(unit, 0), Reads())
            kept = ~reads.covered
            reads |= before._replace(changed=before.changed & kept, alike=before.alike & kept)
            found[unit] = reads | Reads(excused=reads.alike & rewritten[unit])
        return found
