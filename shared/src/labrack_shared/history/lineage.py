"""Tracing a file back through the steps that made it. None of this needs the `server` extra."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from labrack_shared.history.current_files import CurrentFiles
from labrack_shared.history.staleness import ChangedInput, Staleness, is_surely_current
from labrack_shared.history.successions import CurrentFile
from labrack_shared.history.traces import KeptTrace, Trace
from labrack_shared.paths import in_lab
from labrack_shared.workspace.ancestry import Ancestry
from labrack_shared.workspace.changes import is_within
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.history import History
from labrack_shared.workspace.reader_files import ReaderFiles, SessionMount, shared_mount
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import FileState, Step


@dataclass(frozen=True)
class FileHistory:
    file: FileState
    steps: Sequence[Step]
    """Its maker, then the others from the latest. Empty if no step wrote the file as it is now."""
    origins: Sequence[FileState]
    """The files from outside that it all started with."""
    changed_inputs: Sequence[ChangedInput]
    """The files that it depends on, directly or not, which have other content now."""
    callers_path: Callable[[str], str]
    """What the caller names a path in it. Only for a reader's own results do the two differ."""
    maker_of: Callable[[FileState], Step | None]

    @property
    def out_of_date(self) -> bool:
        return bool(self.changed_inputs)


def file_history(
    session: Session, path: str, cancelled: threading.Event | None = None
) -> FileHistory:
    """What made a file as it is now. It blocks, and raises as `SessionFiles.open` does."""
    files, shared = session.files, shared_mount(session.files)
    files.open(path).close()
    file = Hashes(session, cancelled).fill(FileState.of(files.stat(path)))
    callers_path = (ReaderFiles.over(files, shared) if shared else files).callers_path
    if in_lab(file.path):
        return FileHistory(file, [], [file], [], callers_path, lambda _: None)
    history = History(session)
    current = partial(CurrentFiles, session, history, cancelled)
    with history.index.work.one_at_a_time(session.user_id, cancelled):
        history.link(file)
        if shared:
            trace = _trace(history, file, current, partial(_changed_behind, shared, cancelled))
        elif recalled := (kept := KeptTrace(history, file)).recall(current()):
            trace = recalled
        else:
            trace = _trace(history, file, lambda: kept.watching(current()))
            if history.index.work.is_long:
                kept.keep(trace)
    steps = trace.steps.steps(history, first=file.made_by)
    return FileHistory(
        file, steps, trace.origins, trace.changed_inputs, callers_path, history.maker_of
    )


def _trace(
    history: History,
    file: FileState,
    current: Callable[[], CurrentFile],
    changed_elsewhere: Callable[[list[FileState]], Iterable[ChangedInput]] | None = None,
) -> Trace:
    """`current` is made anew for each use, since each may hash only so much."""
    ancestry = Ancestry(history, [file])
    steps, met = ancestry.numbers(), [file, *ancestry.inputs]
    origins = {(each.path, each.content): each for each in met if history.is_origin(each)}
    changes: list[ChangedInput] = []
    if changed_elsewhere or not is_surely_current(history, current(), ancestry):
        staleness = Staleness(history, current(), [file])
        changes += staleness.changed_inputs(file)
        if changed_elsewhere:
            changes += changed_elsewhere(staleness.unchanged)
    once = {(change.read.path, change.read.content): change for change in reversed(changes)}
    return Trace(steps, list(origins.values()), sorted(once.values(), key=lambda c: c.now.path))


def as_shared(shared: SessionMount, file: FileState, history: History) -> FileState:
    """A reader's input, linked to its step in the shared session's history."""
    there = file.model_copy(update={"path": str(shared.inside(file.path))})
    history.link(there)
    return there


def _changed_behind(
    shared: SessionMount, cancelled: threading.Event | None, inputs: Iterable[FileState]
) -> Iterator[ChangedInput]:
    """What makes a reader's inputs out of date in the shared session. It names no step there."""
    read = {(f.path, f.version): f for f in inputs if is_within(f.path, shared.at)}
    if not read:
        return
    history = History(shared.session)
    files = [as_shared(shared, file, history) for file in read.values()]
    staleness = Staleness(history, CurrentFiles(shared.session, history, cancelled), files)

    def here(file: FileState) -> FileState:
        path = file.path if file.path.startswith("/") else f"{shared.at}/{file.path}"
        return file.model_copy(update={"path": path, "made_by": None})

    for change in staleness.changed_inputs(*files):
        yield ChangedInput(here(change.read), None, here(change.now))
