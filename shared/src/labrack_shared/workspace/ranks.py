"""Which versions go first when the allowance is full."""

from enum import IntEnum

from labrack_shared.errors import LabrackError
from labrack_shared.workspace.ancestry import Ancestry
from labrack_shared.workspace.history import History
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import COPY, RESTORE, UPLOAD, FileState


class Rank(IntEnum):
    SCRATCH = 0
    """A result of code or of a tool."""
    TYPED = 1
    """Written with `file_write`."""
    INPUT = 2
    """A file that still exists was made from it."""
    UPLOAD = 3
    """Uploaded, or of unknown origin."""


BY_TOOL = {UPLOAD: Rank.UPLOAD, "file_write": Rank.TYPED}
COPYING_TOOLS = (RESTORE, COPY)
"""What they write keeps the rank that its content had."""


class Ranks:
    """Of the contents that one session has held."""

    def __init__(self, session: Session) -> None:
        history = History(session)
        self._ranks: dict[str, Rank] = {}
        for step in history.steps:
            for file in step.inputs:
                if not file.made_by:
                    self._raise(file, Rank.UPLOAD)
            for file in step.written if step.tool not in COPYING_TOOLS else ():
                self._raise(file, BY_TOOL.get(step.tool, Rank.SCRATCH))
        latest = {f.path: f for step in history.steps if not step.ran_in for f in step.outputs}
        present = [file for file in latest.values() if _exists(session, file)]
        copied = {id(file) for step in history.steps if step.copied for file in step.inputs}
        for file in Ancestry(history, present).inputs:
            if id(file) not in copied:
                self._raise(file, Rank.INPUT)
        for file in (
            f for step in history.steps if step.tool in COPYING_TOOLS for f in step.written
        ):
            self._raise(file, self.of(file.content))

    def of(self, *names: str | None) -> Rank:
        """By a content's hash, or by the `version` of a file that holds it."""
        ranks = (self._ranks.get(_key(name)) for name in names if name)
        return max((rank for rank in ranks if rank is not None), default=Rank.UPLOAD)

    def _raise(self, file: FileState, rank: Rank) -> None:
        for key in map(_key, (file.content, file.version)):
            self._ranks[key] = max(rank, self._ranks.get(key, rank))


def _key(name: str) -> str:
    """A hash as it is, and a version without its inode, which a backup does not keep."""
    return name.split("_", 1)[-1]


def _exists(session: Session, file: FileState) -> bool:
    try:
        entry = session.files.stat(file.path)
    except LabrackError:
        return False
    return entry.kind == "file"
