"""Steps that have begun to change files, so that one whose process is killed is still recorded."""

import fcntl
import json
import os
import secrets
import time
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from labrack_shared.storage.full_disk import unless_full
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.step_changes import StepChanges
from labrack_shared.workspace.steps import Step

LOST = "It did not end: its process was killed, or labrack was restarted."


class RunningStep:
    """A file in `history/running/`. A crash leaves the file but frees its lock."""

    def __init__(
        self, session: Session, step: Step, start: int, writing: Mapping[str, str]
    ) -> None:
        if not os.path.isdir(session.history.running):
            session.history.make_folders()
        self._file = f"{session.history.running}/{step.id}-{secrets.token_hex(4)}"
        descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._unlock = weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        record = {"step": step.model_dump(), "start": start, "writing": writing}
        try:
            with open(descriptor, "wb", closefd=False) as file:
                file.write(json.dumps(record).encode())
        except OSError:
            self.end()
            raise

    def end(self, is_stored: bool = True) -> None:
        """A step that is not stored is left for `record_lost_steps`."""
        with suppress(FileNotFoundError):
            if is_stored:
                os.unlink(self._file)
        self._unlock()


def record_lost_steps(session: Session) -> None:
    """Store the steps that were killed after they had begun to change files."""
    with suppress(FileNotFoundError):
        for name in os.listdir(session.history.running):
            path = Path(session.history.running, name)
            with suppress(FileNotFoundError, BlockingIOError), unless_full(), path.open("r+b") as f:
                fcntl.flock(f, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # An empty one may be new, and about to be locked.
                if os.fstat(f.fileno()).st_nlink and (content := f.read()):
                    _record(session, content)
                    path.unlink()


def _record(session: Session, content: bytes) -> None:
    try:
        record = json.loads(content)
    except ValueError:
        return  # Its process was killed while it wrote this, and so before any change.
    step = Step.model_validate(record["step"])
    changes = StepChanges(session, step.id, Hashes(session), record["start"])
    changes.go_on_writing(record["writing"], at=step.started)
    changes.catch_up()
    effects = changes.effects()
    step.inputs, step.unread = step.inputs + effects.inputs, effects.unread
    step.outputs, step.earlier_outputs = effects.outputs, effects.earlier_outputs
    step.deleted, step.ended = effects.deleted, time.time()
    step.state, step.error, step.partial = "failed", LOST, True
    if step.code:
        step.code.complete, step.code.interrupted = False, True
    step.drop_contents()
    session.history.append(step)
