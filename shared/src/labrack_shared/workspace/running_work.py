"""Whether any process is at work in a session, and telling code that runs there to stop."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from labrack_shared.storage.full_disk import unless_full


class RunningWork:
    """An empty file, on which each piece of work holds a shared lock. A crash frees it."""

    def __init__(self, file: Path | str) -> None:
        self._file = file
        self._joined = ExitStack()
        self._is_pending = False
        self.first_permit: tuple[int, int] | None = None
        """Its `permit` when the lock was taken."""

    @contextmanager
    def joined(self) -> Iterator[None]:
        with ExitStack() as stack:
            self._joined, self._is_pending = stack, True
            self.catch_up()
            try:
                yield
            finally:
                self._is_pending = False

    def catch_up(self) -> None:
        """Within `joined`, once the session has been made."""
        # A session that does not exist has nothing to protect, and a full disk stops no call.
        with suppress(FileNotFoundError), unless_full():
            if self._is_pending:
                fcntl.flock(self._joined.enter_context(self._opened(os.O_CREAT)), fcntl.LOCK_SH)
                self._is_pending, self.first_permit = False, self.permit()

    def leave(self) -> None:
        """Within `joined`, for a call that waits until the others have ended."""
        self._joined.close()

    @property
    def is_quiet(self) -> bool:
        # Not by `unless_any`, which takes several times as long: lists ask this of each session.
        try:
            with open(self._file, "r+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, FileNotFoundError)
        return True

    @contextmanager
    def unless_any(self) -> Iterator[bool]:
        """Whether nothing runs. If so nothing starts during the block, which must be brief."""
        with ExitStack() as stack:
            is_quiet = True
            try:
                fcntl.flock(stack.enter_context(self._opened()), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                is_quiet = False
            except FileNotFoundError:
                pass
            yield is_quiet

    def permit(self) -> tuple[int, int] | None:
        """A value that holds until `stop_code`, or until the session is deleted."""
        with suppress(FileNotFoundError):
            status = os.stat(self._file)
            return status.st_ino, status.st_mtime_ns
        return None

    def stop_code(self) -> None:
        """End the session's interpreters, and its calls that are no jobs. It takes no disk."""
        with suppress(FileNotFoundError):
            os.utime(self._file)

    @contextmanager
    def _opened(self, flags: int = 0) -> Iterator[int]:
        descriptor = os.open(self._file, os.O_RDWR | flags, 0o600)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
