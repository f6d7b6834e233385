"""What an export holds, and what it cannot hold any more."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from labrack_shared.history.staleness import Staleness
from labrack_shared.history.successions import CurrentFile
from labrack_shared.identity import Caller
from labrack_shared.paths import in_lab, in_other_session, is_outside
from labrack_shared.workspace.environments import Environment
from labrack_shared.workspace.history import History
from labrack_shared.workspace.steps import EXPORT, FileState, Step
from labrack_shared.workspace.tool_calls import without_credentials

METADATA = "ro-crate-metadata.json"
METHODS = "methods.md"
NOTEBOOK = "notebook.ipynb"
REPLAY = "labrack_replay.py"
R_SCRIPT = "replay.R"
R_REPLAY = "labrack_replay.R"
REPLAY_DATA = "replay"
FILES = "files"
VERSIONS = "versions"
MAX_NAMED_CHANGES = 5
WITHHELD = "they may show a lab folder or another member's account, which sharing does not lend"


@dataclass(frozen=True)
class PackedFile:
    """A file of the session in the zip. Its hash is of the bytes that were packed."""

    file: FileState
    name: str


class ChangedPaths(NamedTuple):
    """The first of a result's changed inputs, which are enough to name beside each result."""

    paths: list[str]
    has_more: bool

    def sentence(self, show: Callable[[str], str] = str) -> str:
        named = ", ".join(map(show, self.paths)) + (" and others" if self.has_more else "")
        return f"was made from an earlier content of {named}."


class RecordedCall(NamedTuple):
    """A tool call of code, without its arguments and its reply, which can be large."""

    tool: str | None
    started: float
    ended: float
    is_whole: bool
    reading: str | None
    """The hash of the table that `read_table` gave."""


class TableCopy(NamedTuple):
    """What `read_table` makes of a file that code read."""

    file: Path
    is_same: bool
    """False if labrack read the file otherwise when the code ran."""


@dataclass(frozen=True)
class Contents:
    caller: Caller
    owner: Caller
    """With their name, and the session's as `session_id`."""
    history: History
    outside: CurrentFile
    """For the paths that are not in the session."""
    packed: dict[str, PackedFile]
    """By their paths in the session."""
    versions: dict[str, PackedFile]
    """The contents that steps read and that no file has any more, by their hashes."""
    too_large: set[str]
    """The hashes of those that are still kept, but for which the quota had no room."""
    recordings: dict[str, list[RecordedCall]]
    """By the ids of the steps whose code called tools."""
    withheld: set[str]
    """The ids of those whose calls are left out, since they may show a lab folder's content."""
    tables: dict[str, TableCopy]
    """By the `reading` of a recorded call."""
    left_out: dict[str, str]
    """Paths, each with the reason."""
    environment: Environment
    created: float

    @cached_property
    def steps(self) -> list[Step]:
        return [_publishable(step) for step in self.history.steps if step.tool != EXPORT]

    @cached_property
    def own_steps(self) -> list[Step]:
        """Without those that came along with a copy from another session."""
        return [step for step in self.steps if not step.ran_in]

    @cached_property
    def work(self) -> list[Step]:
        """The steps that results can depend on, without those that only looked at a file."""
        return [step for step in self.steps if step.outputs or step.code]

    @cached_property
    def missing_inputs(self) -> list[tuple[Step, FileState]]:
        inputs = ((s, file) for s in self.work for file in s.inputs if not is_outside(file.path))
        return [(step, file) for step, file in inputs if not self.copy_of(file)]

    @cached_property
    def lab_inputs(self) -> list[FileState]:
        """What results were made from in lab folders. They are referred to, and never packed."""
        return self._inputs(in_lab)

    @cached_property
    def inputs_elsewhere(self) -> list[FileState]:
        """What results were made from in other sessions, and no file here holds."""
        return [file for file in self._inputs(in_other_session) if not self.copy_of(file)]

    def _inputs(self, is_wanted: Callable[[str], bool]) -> list[FileState]:
        files = (file for step in self.work for file in step.inputs if is_wanted(file.path))
        return list({(file.path, file.version): file for file in files}.values())

    @cached_property
    def out_of_date(self) -> dict[str, ChangedPaths]:
        """The paths of the results whose inputs have changed."""
        files = {path: packed.file for path, packed in self.packed.items()}

        def current(path: str) -> FileState | None:
            return self.outside(path) if is_outside(path) else files.get(path)

        staleness, found = Staleness(self.history, current, files.values()), {}
        for path, file in files.items():
            if changes := list(islice(staleness.changed_inputs(file), MAX_NAMED_CHANGES + 1)):
                paths = {change.now.path for change in changes[:MAX_NAMED_CHANGES]}
                found[path] = ChangedPaths(sorted(paths), len(changes) > MAX_NAMED_CHANGES)
        return found

    def copy_of(self, file: FileState) -> PackedFile | None:
        """The packed file with the same bytes, at the same path if it is still there."""
        here = self.packed.get(file.path)
        if here and file.content in (here.file.sha256, here.file.version):
            return here
        return self._by_hash.get(file.sha256) or self.versions.get(file.content)

    def original_of(self, file: FileState) -> FileState | None:
        """What `file_copy` made it from, if it did."""
        maker = self.history.maker_of(file)
        return self.history.carried_from(file) if maker and maker.copied else None

    def fate_of(self, file: FileState) -> Literal["overwritten", "deleted", "left out"] | None:
        """None for a file that is still as it was, or was never in the session."""
        if is_outside(file.path):
            return None
        if file.path not in self.packed:
            return "left out" if file.path in self.left_out else "deleted"
        return None if self.copy_of(file) is self.packed[file.path] else "overwritten"

    @cached_property
    def _by_hash(self) -> dict[str | None, PackedFile]:
        return {packed.file.sha256: packed for packed in self.packed.values()}


def _publishable(step: Step) -> Step:
    texts = {"arguments": step.arguments, "error": step.error, "source": step.source}
    return step.model_copy(update=without_credentials(texts))
