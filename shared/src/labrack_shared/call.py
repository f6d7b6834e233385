"""What a tool knows about the call that it is serving, in a server or in a job."""

import base64
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from labrack_shared.call_limits import CallLimit, CallQueues
from labrack_shared.errors import raise_if_cancelled
from labrack_shared.files import SessionFiles
from labrack_shared.formatting import to_json_value
from labrack_shared.identity import Caller
from labrack_shared.protocol.code_runs import RunPass
from labrack_shared.protocol.token_terms import TokenTerms
from labrack_shared.settings import Settings
from labrack_shared.storage.confine import remove_tree
from labrack_shared.workspace.jobs import Job
from labrack_shared.workspace.recorder import Recorder
from labrack_shared.workspace.sessions import Session
from labrack_shared.workspace.workspace import Workspace

# As base64 these stay under the 1 MiB that clients allow one event.
MAX_IMAGE_BYTES = 600_000
NOTED_WAIT_SECONDS = 0.2
T = TypeVar("T")


class Pausable(Protocol):
    def pause(self) -> None: ...
    def resume(self) -> None: ...


@dataclass
class Call:
    """One call of a tool: who makes it, in which session, and how it reports back."""

    tool: str
    caller: Caller
    workspace: Workspace
    settings: Settings
    public_url: str | None = None
    """Where the caller reaches the gateway; None without one."""
    job: Job | None = None
    """Set in a job's process, and in a server from the moment that a slow call becomes a job."""
    images: list[dict[str, str]] = field(default_factory=list)
    last_progress: dict[str, Any] | None = None
    on_progress: Callable[[dict[str, Any]], object] | None = None
    run_pass: RunPass | None = None
    """For a tool that runs code, behind a gateway."""
    token: TokenTerms = field(default_factory=TokenTerms)
    """What a link needs to end with the caller's token."""
    is_for_page: bool = False
    """Whether the result only fills a page. Such a call can change nothing."""
    waited: str | None = None
    pausable: Pausable | None = None
    queues: CallQueues = field(default_factory=CallQueues)
    unsaved_because: str | None = None
    """Why a reply that is too long must not be saved whole in the session."""
    before_scratch_goes: list[Callable[[], object]] = field(default_factory=list)
    """Each is called once the result is saved, and can keep something of `scratch`."""
    _waits: list[str] = field(default_factory=list, init=False)
    _began: float = field(default_factory=time.monotonic, init=False)
    """Moved on by each wait."""

    @property
    def files(self) -> SessionFiles:
        return self.workspace.files

    @property
    def session(self) -> Session:
        """Where the call keeps things. A reader of a shared session has their own for that."""
        return self.workspace.session

    @property
    def step(self) -> Recorder:
        """The call's entry in the session's history, which fills itself in."""
        return self.workspace.step

    @property
    def cancelled(self) -> threading.Event:
        """Set when the client or `job_cancel` cancels. Long work in a thread watches it."""
        return self.step.cancelled

    @cached_property
    def scratch(self) -> Path:
        """A private folder that goes when the call ends."""
        return Path(tempfile.mkdtemp(dir=self.session.scratch()))

    def progress(
        self, message: str, done: float | None = None, total: float | None = None, **details: Any
    ) -> None:
        """Tell the client, or `job_status`, how far the work is."""
        counts = {key: n for key, n in (("done", done), ("total", total)) if n is not None}
        self.last_progress = progress = to_json_value({"message": message, **counts, **details})
        if self.job:
            self.job.set_progress(progress)
        elif self.on_progress:
            self.on_progress(progress)

    @contextmanager
    def waiting(self, behind: str) -> Iterator[None]:
        """For a block that waits its turn. The progress says for what, and so does the reply.

        Meanwhile, a call that has become a job in its server holds none of its user's places.
        """
        began, before = time.monotonic(), self.last_progress or {"message": "Running"}
        self.progress(f"Waiting for {behind}")
        with self.idle(behind):
            yield
        self.progress(**before)
        if (seconds := time.monotonic() - began) >= NOTED_WAIT_SECONDS:
            self.waited = f"{seconds:.1f} s, for {behind}."

    @contextmanager
    def idle(self, behind: str) -> Iterator[None]:
        """As `waiting`, for a wait that is a part of the work, and so is not reported."""
        began = time.monotonic()
        self._waits.append(behind)
        try:
            yield
        finally:
            self._began += time.monotonic() - began
            self._waits.remove(behind)

    @contextmanager
    def pausing(self, code: Pausable) -> Iterator[None]:
        """Within the block, this is paused whenever the call is a job without a place."""
        self.pausable = code
        try:
            yield
        finally:
            self.pausable = None

    def turn(self, limit: CallLimit) -> AbstractAsyncContextManager[None]:
        """Hold one of a limit's places for a block."""
        queue, user = self.queues[limit], self.caller.user_id
        whose = "your other" if queue.held_by(user) else "other users'"
        return queue.turn(user, self.waiting(f"{whose} calls {limit.kind}"))

    @property
    def waits_for(self) -> str | None:
        return next(iter(self._waits), None)

    @property
    def seconds_run(self) -> float:
        """Without the waits that are over."""
        return time.monotonic() - self._began

    def log(self, text: str) -> None:
        """Add to the log that `job_status` shows. A call that is no job has none."""
        if self.job:
            self.job.append_log(text)

    def show(self, image: bytes, mime_type: str = "image/png") -> bool:
        """Put an image in the reply. False if the reply has no room left for it."""
        data = base64.b64encode(image).decode()
        self.images.append({"data": data, "mime_type": mime_type})
        if sum(len(shown["data"]) for shown in self.images) * 3 / 4 > MAX_IMAGE_BYTES:
            self.images.pop()
            return False
        return True

    def raise_if_cancelled(self) -> None:
        raise_if_cancelled(self.cancelled)

    @property
    def has_scratch(self) -> bool:
        return "scratch" in vars(self)

    def remove_scratch(self) -> None:
        if self.has_scratch:
            for keep in self.before_scratch_goes:
                keep()
            remove_tree(self.scratch)


def with_progress(call: Call, message: str, items: Sequence[T]) -> Iterator[T]:
    """The items, until the call is cancelled. Once a second it reports how many are done."""
    told = time.monotonic()
    for done, item in enumerate(items):
        call.raise_if_cancelled()
        if time.monotonic() > told + 1:
            call.progress(message, done, len(items))
            told = time.monotonic()
        yield item
