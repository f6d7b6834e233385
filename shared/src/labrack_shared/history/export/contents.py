"""What an export holds, and what it cannot hold any more."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from labrack_shared.identity import Caller
from labrack_shared.workspace.history import History
from labrack_shared.workspace.steps import EXPORT, FileState, Step

METADATA = "ro-crate-metadata.json"
METHODS = "methods.md"
NOTEBOOK = "notebook.ipynb"
REPLAY = "labrack_replay.py"
FILES = "files"


@dataclass(frozen=True)
class PackedFile:
    """A file of the session in the zip. Its hash is of the bytes that were packed."""

    file: FileState
    name: str


@dataclass(frozen=True)
class Contents:
    caller: Caller
    history: History
    packed: dict[str, PackedFile]
    """By their paths in the session."""
    left_out: dict[str, str]
    """Paths, each with the reason."""
    created: float

    @cached_property
    def steps(self) -> list[Step]:
        return [step for step in self.history.steps if step.tool != EXPORT]

    @cached_property
    def work(self) -> list[Step]:
        """The steps that results can depend on, without those that only looked at a file."""
        return [step for step in self.steps if step.outputs or step.code]

    @cached_property
    def missing_inputs(self) -> list[tuple[Step, FileState]]:
        return [(s, file) for s in self.work for file in s.inputs if not self.copy_of(file)]

    def copy_of(self, file: FileState) -> PackedFile | None:
        """The packed file with the same bytes, at the same path if it is still there."""
        here = self.packed.get(file.path)
        if here and file.content in (here.file.sha256, here.file.version):
            return here
        return self._by_hash.get(file.sha256)

    def fate_of(self, file: FileState) -> Literal["overwritten", "deleted", "left out"] | None:
        """None for a file that is still as it was."""
        if file.path not in self.packed:
            return "left out" if file.path in self.left_out else "deleted"
        return None if self.copy_of(file) is self.packed[file.path] else "overwritten"

    @cached_property
    def _by_hash(self) -> dict[str | None, PackedFile]:
        return {packed.file.sha256: packed for packed in self.packed.values()}
