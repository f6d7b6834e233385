"""What code can read beside its own session: lab folders and, for a reader, the shared session."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence


class ReadOnlyFiles:
    def __init__(self, lab: Mapping[str, Sequence[str] | None], shared: Mapping[str, str]) -> None:
        """Both are by the place of each mount. `lab` has its source and what the history calls it,
        and `shared` only the latter."""
        # Innermost first.
        self._lab = [
            (_folder(at), tuple(map(_folder, lab[at] or ()))) for at in sorted(lab, reverse=True)
        ]
        self._shared = [(_folder(at), _folder(name)) for at, name in shared.items()]
        self.lab_places = tuple(at for at, known in self._lab if known)
        self.places = (*self.lab_places, *(at for at, _ in self._shared))

    def name_of(self, path: bytes) -> bytes | None:
        """What the history calls a file."""
        for at, name in self._shared:
            if path.startswith(at):
                return name + path[len(at) :]
        return self._in_lab(path)[1]

    def leads_as_on_host(self, link: bytes, reached: bytes) -> bool:
        """Whether a path in a lab folder has led to the file that the file tools would open."""
        spelled, found = self._in_lab(link)[0], self._in_lab(reached)[0]
        if spelled is None or found is None:
            return spelled is None
        if self._in_lab(spelled)[0] != spelled:
            return True  # The folder is not mounted at the host's path, so there is no telling.
        meant = os.path.realpath(spelled)
        return found == (meant if meant.startswith(b"/lab/") else self._in_lab(meant)[0])

    def _in_lab(self, path: bytes) -> tuple[bytes | None, ...]:
        """The path on the host, and the history's name."""
        for at, known in self._lab:
            if (path + b"/").startswith(at):
                return tuple(start + path[len(at) :] for start in known) or (None, None)
        return None, None


def _folder(path: str) -> bytes:
    return os.fsencode(path).rstrip(b"/") + b"/"
