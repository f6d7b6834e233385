"""Whether a session is open, and when it was last used."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from labrack_shared.storage.full_disk import unless_full
from labrack_shared.storage.records import write_record


class OpenMarker:
    """A file in `open_sessions/`. Each member of a session has one too, and closes only that."""

    def __init__(self, file: Path) -> None:
        self.file = file

    @property
    def exists(self) -> bool:
        return self.file.exists()

    def generation(self) -> str | None:
        """A value that holds from one opening to the next close; None while closed.

        Any process may close a session. One that keeps something alive for it compares this.
        """
        try:
            return self.file.read_text()
        except FileNotFoundError:
            return None

    def touch(self) -> None:
        """Note that the session is in use, opening it if it was closed."""
        try:
            os.utime(self.file)
        except FileNotFoundError:
            with unless_full():  # Its files must stay within reach, to be read and deleted.
                write_record(self.file, secrets.token_hex(8).encode(), replace=False, sync=False)

    def note_use(self) -> None:
        """Like `touch`, but a closed session stays closed."""
        with suppress(FileNotFoundError):
            os.utime(self.file)

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)
