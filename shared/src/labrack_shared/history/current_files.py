"""What the paths in a history hold now."""

import threading

from labrack_shared.errors import LabrackError
from labrack_shared.paths import LAB, StoredPath, in_lab
from labrack_shared.workspace.hashes import Hashes
from labrack_shared.workspace.history import History
from labrack_shared.workspace.lab_folders import LabFolders
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.steps import FileState


class CurrentFiles:
    """A `CurrentFile`. Beyond the session it sees only what the session's opener may read."""

    def __init__(
        self, session: Session, history: History, cancelled: threading.Event | None = None
    ) -> None:
        self._files, self._history = session.files, history
        self._hashes = Hashes(session, cancelled)

    def __call__(self, path: str) -> FileState | None:
        try:
            entry, lab = self._files.stat(StoredPath(path)), self._files.mounts.get(LAB)
            if entry.kind == "folder" and in_lab(path) and isinstance(lab, LabFolders):
                entry = lab.whole(path)  # As a pipeline records a large one.
            elif entry.kind != "file":
                return None
        except LabrackError:
            return None
        now = FileState.of(entry)
        if in_lab(now.path):  # Its disk may have been mounted elsewhere since.
            now.version = self._history.index.version_in_lab(now) or now.version
        is_known, now.sha256 = self._history.index.recorded(now.version)
        if not (now.sha256 or (in_lab(path) and is_known)):
            self._hashes.fill(now)
        self._history.writer_of(now)
        return now
