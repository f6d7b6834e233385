"""Passing what a box says about files to the steps that it is about, in order."""

import asyncio
import errno
import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from labrack_shared.boxes import messages
from labrack_shared.errors import LabrackError, QuotaExceeded
from labrack_shared.workspace.recorder import Recorder

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_NOTED_FILES = 1_000_000
"""Reads and new files of one step. Versions are kept past it too."""


class FileTracker:
    """For one interpreter. It has a thread of its own, so that a large copy holds up no other."""

    def __init__(self, send: Callable[[object], None]) -> None:
        self._send = send
        self._running: Recorder | None = None
        self._background: dict[str, Callable[[], Recorder]] = {}
        """For each ended step that may have processes or threads left, by its id."""
        self._unrecorded: dict[str, Recorder] = {}
        """Those of them that have done something since they were last recorded."""
        self._held: list[str] = []
        self._held_since = 0
        self._noted = 0
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "files")
        self._last: Future[Any] | None = None
        self.refusals: dict[str, None] = {}
        """Why changes were refused, since the last step began."""

    async def begin(self, step: Recorder) -> None:
        if self._held:
            await self._do(step.changer.still_open, self._held, self._held_since)
        self._running, self._noted, self.refusals = step, 0, {}
        self._start(step.changer.begin)  # While the code starts, so that no change waits for it.

    def receive(self, message: messages.Files) -> None:
        is_running = self._running and self._running.id == message.step
        step = self._running if is_running else self._in_background(message.step)
        self._noted += len(message.created) + len(message.read)
        if self._noted > MAX_NOTED_FILES:
            message.created = message.read = []
        self._start(self._handle, step, message)
        if step and not is_running and message.writing is not None:
            self._noted = 0
            self._go_on(step, message.writing)
            self._start(_record, step)

    def end(self, files: messages.OpenFiles) -> None:
        """The running step's code has ended. What comes under its id from now on adds to it."""
        self._held = files.held
        if self._running:
            self._held_since = self._running.changer.log_end if files.held else 0
            self._go_on(self._running, files.writing)
            self._running = None
        for gone in self._background.keys() - set(files.steps):
            del self._background[gone]
            if step := self._unrecorded.pop(gone, None):
                self._start(_record, step)

    async def written(self, step: Recorder, complete: bool, versions: dict[str, str]) -> list[str]:
        """Finish a step that has ended, and give the paths that it wrote."""
        complete = complete and self._noted <= MAX_NOTED_FILES
        finish = partial(step.code_ended, complete=complete, versions=versions)
        is_idle = self._last is None or self._last.done()
        if is_idle and step.ends_quickly():
            return finish()
        finishing = asyncio.wrap_future(self._start(finish))
        try:
            return await asyncio.shield(finishing)
        finally:
            await finishing  # After a cancel too, or the step would be stored without its files.

    async def hand_out(self, arguments: dict[str, Any]) -> None:
        """Before the code's call of a tool."""
        if self._running:
            await self._do(self._running.code_calls_tool, arguments)

    async def close(self) -> None:
        steps, self._unrecorded = self._unrecorded.values(), {}
        for step in steps:
            await self._do(_record, step)

    def _go_on(self, step: Recorder, writing: list[str]) -> None:
        self._background[step.id] = step.in_background()
        self._unrecorded.pop(step.id, None)
        if writing and (later := self._in_background(step.id)):
            self._start(later.changer.go_on_writing, writing)

    def _in_background(self, step_id: str) -> Recorder | None:
        if step_id not in self._unrecorded and step_id in self._background:
            self._unrecorded[step_id] = self._background[step_id]()
        return self._unrecorded.get(step_id)

    def _handle(self, step: Recorder | None, message: messages.Files) -> None:
        with ExitStack() as until_answered:
            error = 0
            try:
                if step:
                    _note(step, message, until_answered)
            except LabrackError as refusal:
                error = errno.EDQUOT if isinstance(refusal, QuotaExceeded) else errno.EIO
                self.refusals[str(refusal)] = None
            except FileExistsError:
                error = errno.EEXIST
            except Exception as failure:
                log.exception("A change was refused, since it could not be recorded")
                error = getattr(failure, "errno", None) or errno.EIO
            if message.number is not None:
                answer = {"type": "go_on", "number": message.number, "error": error}
                self._loop.call_soon_threadsafe(self._send, answer)

    def _do(self, work: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return asyncio.shield(asyncio.wrap_future(self._start(work, *arguments)))

    def _start(self, work: Callable[..., T], *arguments: object) -> Future[T]:
        self._last = future = self._thread.submit(work, *arguments)
        return future


def _note(step: Recorder, message: messages.Files, until_answered: ExitStack) -> None:
    changer, change = step.changer, message.change
    step.code_read(message.read)
    changer.created(message.created)
    if change is None:
        return
    if change.how == "create":
        until_answered.enter_context(changer.creating(change.path))
    elif change.how == "move":
        changer.before_move((change.path, change.to))
    elif change.how == "exchange":
        changer.before_move((change.path, change.to), (change.to, change.path))
    else:
        changer.before_write(change.path, change.how)


def _record(step: Recorder) -> None:
    try:
        step.code_ended()
    except (OSError, LabrackError):
        log.exception("What a background process did could not be recorded")
    step.finish()
