"""Which results are out of date: those that depend on a file which now has other content.

- Code depends on what its interpreter read before, but of each path only on the latest read.
- A change does not count for a result that depends on the step which made it, if that step
  depends on the old content: that is an edit in place, an append, or a file made from itself.
- An input that was renamed is followed to its new name. One that was deleted has not changed.
- An input that was made again with the same content, from current inputs, passes nothing on.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from labrack_shared.workspace.history import History
from labrack_shared.workspace.steps import FileState, Step

CurrentFile = Callable[[str], FileState | None]
"""The file that is at a path now, with its hash and `made_by`. None if there is none."""


@dataclass(frozen=True)
class ChangedInput:
    read: FileState
    """The file as a step read it."""
    read_by: int
    """That step's number."""
    now: FileState
    """The file as it is now. Its `made_by` is the step that changed it."""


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
    """Those that wrote the present content."""


class Staleness:
    """Judges `results`, which `History.link` has linked to their steps."""

    def __init__(self, history: History, current: CurrentFile, results: Iterable[FileState]):
        self._history, self._current = history, cache(current)
        # A call has its arguments from the code that made it, so the two count as one *unit*.
        by_id = {step.id: step.number for step in history.steps}
        self._unit = {s.number: by_id.get(s.called_by or "", s.number) for s in history.steps}
        self._members: dict[int, list[Step]] = defaultdict(list)
        self._previous: dict[int, int] = {}
        self._renames: dict[tuple[str, str], list[tuple[int, str]]] = defaultdict(list)
        latest: dict[str, int] = {}
        for step in history.steps:
            self._members[self._unit[step.number]].append(step)
            self._note_renames(step)
            if step.code:
                self._previous[step.number] = latest.get(step.code.interpreter, 0)
                latest[step.code.interpreter] = step.number
        self._sources: dict[int, set[tuple[int, int]]] = {}
        """For each unit, the makers of its inputs, each with any that has made the same again."""
        self._reads: dict[str, list[tuple[int, ChangedInput | None]]] = defaultdict(list)
        self._trace({self._maker(file) for file in results})
        self._by_bit: list[list[ChangedInput]] = []
        self._found = self._propagate(*self._number_reads())
        self._listed: dict[int, list[ChangedInput]] = {}

    def changed_inputs(self, result: FileState) -> list[ChangedInput]:
        """Empty for a result that is up to date."""
        stale = self._found.get(self._maker(result), Reads()).stale
        if stale not in self._listed:
            bits = (place for place, bit in enumerate(reversed(bin(stale))) if bit == "1")
            changes = {(c.read.path, c.read.content): c for bit in bits for c in self._by_bit[bit]}
            self._listed[stale] = [changes[key] for key in sorted(changes)]
        return self._listed[stale]

    def _maker(self, file: FileState) -> int:
        return self._unit.get(file.made_by or 0, 0)

    def _note_renames(self, step: Step) -> None:
        written = {file.path: file.content for file in step.outputs}
        new_names = {content: path for path, content in written.items()}
        same_files = {file.version: file.path for file in step.outputs}
        deleted = set(step.deleted)
        for file in step.inputs:
            has_left = file.path in deleted or written.get(file.path, file.content) != file.content
            if has_left and (to := same_files.get(file.version) or new_names.get(file.content)):
                self._renames[file.path, file.content].append((step.number, to))

    def _now(self, file: FileState, reader: int) -> FileState | None:
        """Where another file has taken a renamed one's name, that is the input of other steps."""
        path, since = file.path, 0
        while renames := [r for r in self._renames.get((path, file.content), ()) if r[0] > since]:
            since, to = next((rename for rename in renames if rename[0] >= reader), renames[-1])
            if since < reader or (since != reader and self._current(path)):
                break
            path = to
        return self._current(path)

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
                    now, remaker = self._now(file, step.number), 0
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
            key = PathGroup(
                tuple(map(frozenset, by_content.values())),
                frozenset(unit for unit, _ in reads),
                frozenset(writers[path, now.content] | writers[path, now.version]),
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
