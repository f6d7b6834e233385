"""Which of an index's lab files one caller may know of. Members of a session share its index."""

import os
import posixpath
from contextlib import suppress
from pathlib import Path

from labrack_shared import LabFolders, LabrackError, is_outside


class LabAccess:
    """For one call. It is asked about every lab file in the index, so it resolves a folder once."""

    def __init__(self, lab: LabFolders) -> None:
        self._lab = lab
        self._folders: dict[str, Path | None] = {}
        self._files: dict[str, bool] = {}
        self.unreachable: set[str] = set()
        """The caller's lab folders that have indexed files, and seem not to be mounted."""

    def allows(self, path: str) -> bool:
        if not is_outside(path):
            return True
        if path not in self._files:
            folder, name = posixpath.split(path)
            if folder not in self._folders:
                self._folders[folder] = self._resolve(folder)
            real = self._folders[folder]
            is_link = real and os.path.islink(f"{real}/{name}")
            self._files[path] = bool(self._resolve(path) if is_link else real)
        return self._files[path]

    def _resolve(self, path: str) -> Path | None:
        try:
            real = self._lab.on_disk(path)
        except LabrackError:
            return None
        # A disk that is not mounted leaves an empty folder. Its files have not been deleted.
        top = "/".join(path.split("/")[:3])
        with suppress(LabrackError):
            if (path != top and os.path.exists(real)) or self._lab.names(top, 1):
                return real
        self.unreachable.add(top)
        return None
