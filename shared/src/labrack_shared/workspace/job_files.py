"""The session's files as a job's process sees them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Self

from labrack_shared.entries import Entry
from labrack_shared.files import SessionFiles
from labrack_shared.paths import is_outside, normal_path
from labrack_shared.workspace.job_inputs import NO_FILE, JobInputs


@dataclass(frozen=True, kw_only=True)
class JobFiles(SessionFiles):
    """The job's inputs are as they were submitted, until the job itself changes them."""

    current: SessionFiles
    """Every change is made through these, which see what it really replaces."""
    inputs: JobInputs
    input_folders: set[str]
    only_inputs: bool
    """Files that the job neither was given nor has written do not exist for it."""
    changed: set[str] = field(default_factory=set)
    changed_folders: set[str] = field(default_factory=set)

    @classmethod
    def over(cls, current: SessionFiles, inputs: JobInputs, only_inputs: bool) -> Self:
        same = {part.name: getattr(current, part.name) for part in fields(SessionFiles)}
        folders = {folder for path in inputs.states for folder in _folders_above(path)}
        return cls(
            **same, current=current, inputs=inputs, input_folders=folders, only_inputs=only_inputs
        )

    def unwatched(self) -> SessionFiles:
        return replace(self, current=self.current.unwatched())

    def open(self, path: str) -> BinaryIO:
        return self._source_of(path).open(path)

    def pin(self, path: str, target: Path) -> Path:
        return self._source_of(path).pin(path, target)

    def stat(self, path: str) -> Entry:
        if self._is_kept(normal_path(path)):
            return self._as_submitted(self._kept.stat(path))
        return self.current.stat(path)

    def entries(self, path: str = "", limit: int | None = None) -> list[Entry]:
        is_kept = self._is_kept(normal_path(path))
        kept = self._kept.entries(path, limit) if is_kept else []
        try:
            current = self.current.entries(path, limit)
        except NO_FILE:
            if not is_kept:
                raise
            current = []
        found = [self._as_submitted(entry) for entry in kept if self._is_kept(entry.path)]
        found += [entry for entry in current if not self._is_kept(entry.path)]
        return sorted(found, key=lambda entry: entry.path)[:limit]

    def page(
        self, path: str, offset: int, recursive: bool = False, *, folders_first: bool = False
    ) -> tuple[Iterator[Entry], int]:
        entries = list(self.walk(path)) if recursive else self.entries(path)
        if folders_first:
            entries.sort(key=lambda entry: (entry.kind != "folder", entry.path.casefold()))
        return iter(entries[offset:]), len(entries)

    def move_in(self, source: Path, path: str, *more: Any, **options: Any) -> str:
        path = self.current.move_in(source, path, *more, **options)
        self.changed.add(path)
        self.changed_folders.update(_folders_above(path))
        return path

    def delete(self, path: str) -> None:
        self.current.delete(path)
        self.changed.add(normal_path(path))

    @cached_property
    def _kept(self) -> SessionFiles:
        """Unwatched, since the job's step names these states already."""
        return SessionFiles(self.inputs.root, self.staging, self.quota)

    def _source_of(self, path: str) -> SessionFiles:
        if not self._is_kept(path := normal_path(path)):
            return self.current
        self.inputs.require_intact(path)
        return self._kept

    def _is_kept(self, path: str) -> bool:
        if is_outside(path) or not self.changed.isdisjoint([path, *_folders_above(path)]):
            return False
        if path in self.inputs.states or path in self.input_folders:
            return True
        return self.only_inputs and path not in self.changed_folders

    def _as_submitted(self, entry: Entry) -> Entry:
        """A copy has its original's version, by which a cache knows it."""
        if state := self.inputs.states.get(entry.path):
            inode, size, modified = map(int, state.version.split("_"))
            return replace(entry, version=(inode, size, modified))
        return entry


def _folders_above(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(len(parts))]
