"""Tracing a file back through the steps that made it. None of this needs the `server` extra."""

import threading
from dataclasses import dataclass

from labrack_shared.errors import LabrackError
from labrack_shared.history.staleness import ChangedInput, Staleness
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.history import History
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import FileState, Step


@dataclass(frozen=True)
class FileHistory:
    file: FileState
    steps: list[Step]
    """Its maker, then the others from the latest. Empty if no step wrote the file as it is now."""
    origins: list[FileState]
    """The files from outside that it all started with."""
    changed_inputs: list[ChangedInput]
    """The files that it depends on, directly or not, which have other content now."""

    @property
    def out_of_date(self) -> bool:
        return bool(self.changed_inputs)


def file_history(
    session: Session, path: str, cancelled: threading.Event | None = None
) -> FileHistory:
    """What made a file as it is now. It blocks, and raises as `SessionFiles.open` does."""
    files = session.files
    files.open(path).close()
    hashes = Hashes(session, cancelled)
    file = hashes.fill(FileState.of(files.stat(path)))
    history = History(session)
    history.link(file)
    steps, inputs = history.behind([file])
    steps.sort(key=lambda step: (step.number != file.made_by, -step.number))
    met = [file, *inputs]
    origins = {(each.path, each.content): each for each in met if history.is_origin(each)}
    recorded = (each for step in history.steps for each in (*step.inputs, *step.outputs))
    known = {each.version: each.sha256 for each in recorded}

    def current(path: str) -> FileState | None:
        try:
            entry = files.stat(path)
        except LabrackError:
            return None
        if entry.kind != "file":
            return None
        now = FileState.of(entry)
        now.sha256 = known.get(now.version) or hashes.fill(now).sha256
        history.link(now)
        return now

    changes = Staleness(history, current, [file]).changed_inputs(file)
    changed = sorted(changes, key=lambda change: change.now.path)
    return FileHistory(file, steps, list(origins.values()), changed)
