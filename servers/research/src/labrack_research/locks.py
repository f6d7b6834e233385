"""Taking turns with other calls and jobs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from labrack_research.net.rate_limit import pause
from labrack_shared import Call, locked

POLL_SECONDS = 0.1


@contextmanager
def locked_in_turn(call: Call, path: Path, behind: str) -> Iterator[None]:
    """Wait for the lock, unless the call is cancelled. A call that has to wait says so."""
    with ExitStack() as stack:

        def attempt() -> bool:
            try:
                stack.enter_context(locked(path, busy=BlockingIOError()))
            except BlockingIOError:
                return False
            return True

        if not attempt():
            with call.waiting(behind):
                while not attempt():
                    pause(call, POLL_SECONDS)
        yield
