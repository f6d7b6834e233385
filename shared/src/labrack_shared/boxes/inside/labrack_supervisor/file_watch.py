"""Telling the server what each step does to the session's files, before it happens.

A change of an existing file waits until the server has kept its content. Reads, and new files past
a step's first few, are reported in batches.
"""

from __future__ import annotations

import errno
import itertools
import os
import time
from collections import defaultdict
from collections.abc import Callable

from .file_calls import FileCalls, Use
from .read_only_files import ReadOnlyFiles
from .tasks import Tasks, open_for_writing
from .traps import Held, Listener, Tracer

AWAITED_NEW_FILES = 16
BATCH = 1000
SETTLE_SECONDS = 0.05


class StepActivity:
    def __init__(self) -> None:
        self.created: list[tuple[float, str]] = []
        self.read: list[tuple[float, str]] = []
        self.seen: set[Use] = set()
        self.new_files = 0
        self.is_recorded = True
        self.writing: set[str] = set()
        self.began = self.settled = time.monotonic()


class FileWatch:
    def __init__(
        self,
        root: str,
        read_only: ReadOnlyFiles,
        worker: int,
        trap: Listener | Tracer,
        send: Callable[..., None],
    ) -> None:
        self._root, self._worker, self._trap, self._send = root, worker, trap, send
        self._calls, self._tasks = FileCalls(root, read_only, worker), Tasks(worker)
        self._steps: defaultdict[str, StepActivity] = defaultdict(StepActivity)
        self._running: str | None = ""
        self._complete = True
        self._numbers = itertools.count()
        self._held: dict[int, Held] = {}
        self._last_change: dict[int, tuple[float, str, Use]] = {}
        """By thread, other than the interpreter's own. It may not have been made yet."""
        self._openers: dict[str, int] = {}
        self.may_have_writers = False

    @property
    def is_active(self) -> bool:
        return not all(activity.is_recorded for activity in self._steps.values())

    @property
    def needs_checks(self) -> bool:
        """A file may be open for writing, or `check` has yet to record a background process."""
        earlier = (activity for step, activity in self._steps.items() if step != self._running)
        return self.may_have_writers or not all(activity.is_recorded for activity in earlier)

    def see(self, held: Held) -> None:
        try:
            use = self._calls.use_of(held)
        except PermissionError:
            use, self._complete = None, False
        if use is None or use.how == "stray":
            self._trap.release(held, errno.ENOENT if use else 0)
            return
        step = self._tasks.step_of(held.thread)
        activity = self._steps[step]
        if use.how in ("read", "link") and use.path and use not in activity.seen:
            activity.seen.add(use)
            activity.read.append((time.time(), use.path))
            activity.is_recorded = False
        if use.how != "read" and self._must_wait(held.thread, step, use):
            number = next(self._numbers)
            self._held[number] = held
            how, path, to, _ = Use("create", use.to) if use.how == "link" else use
            self._report(step, number=number, change={"how": how, "path": path, "to": to})
            return
        self._trap.release(held)
        if len(activity.created) + len(activity.read) >= BATCH:
            self._report(step)

    def answer(self, number: int, error: int) -> None:
        held = self._held.pop(number, None)
        if held and error == errno.EEXIST:
            self._last_change.pop(held.thread, None)
            self.see(held)  # Another step has made the file, so the call will do something else.
        elif held:
            self._trap.release(held, error)
            if last := self._last_change.get(held.thread):
                self._last_change[held.thread] = (time.monotonic(), *last[1:])

    def interrupt(self) -> None:
        """Keeping a large file takes a while, and code cannot be interrupted while it waits."""
        for number, held in list(self._held.items()):
            if held.thread == self._worker and isinstance(self._trap, Listener):
                self.answer(number, errno.EINTR)

    def begin(self, step: str) -> None:
        self._tasks.begin(step)
        self._calls.forget_folders()
        self._calls.programs.clear()
        self._calls.unwritable = ""
        self._running, self._complete = step, True

    def flush(self) -> None:
        for step, activity in self._steps.items():
            if activity.created or activity.read:
                self._report(step)

    def check(self) -> None:
        """Now and then. What a background process has done is recorded less often as it ages."""
        self.flush()
        self._calls.forget_folders()
        now = time.monotonic()
        due = [
            step
            for step, activity in self._steps.items()
            if step != self._running and (activity.writing or not activity.is_recorded)
            if now - activity.settled >= (now - activity.began) / 10
        ]
        if due:
            self._tasks.update()
            self._settle(due, self._writers())

    def end(self) -> dict[str, object]:
        """What the message that ends the running step says of its files."""
        self.flush()
        self._tasks.update()
        writers, step = self._writers(), self._tasks.step
        self._settle([other for other in self._steps if other != step], writers)
        activity = self._steps[step]
        activity.writing, activity.is_recorded, activity.seen = writers[step], True, set()
        activity.began = activity.settled = time.monotonic()
        steps = {step, *self._tasks.background.values()}
        for gone in self._steps.keys() - steps:
            del self._steps[gone]
        self._running = None
        found = {"writing": sorted(writers[step]), "held": sorted(writers[None])}
        found["programs"] = sorted(self._calls.programs)
        more = {"complete": self._complete, "unwritable": self._calls.unwritable}
        return {**found, "steps": sorted(steps), **more}

    def _must_wait(self, thread: int, step: str, use: Use) -> bool:
        activity = self._steps[step]
        activity.is_recorded, self.may_have_writers = False, True
        if thread != self._worker:
            self._last_change[thread] = time.monotonic(), step, use
            self._openers[use.path] = thread
        elif self._openers:
            self._openers.pop(use.path, None)
        if use.how not in ("create", "link"):
            return True
        activity.new_files += 1
        if activity.new_files <= AWAITED_NEW_FILES:
            return True
        activity.created.append((time.time(), use.to or use.path))
        return False

    def _settle(self, steps: list[str], writers: dict[str | None, set[str]]) -> None:
        for step in steps:
            activity = self._steps[step]
            if not activity.is_recorded or activity.writing != writers[step]:
                activity.writing, activity.is_recorded, activity.seen = writers[step], True, set()
                self._report(step, writing=sorted(activity.writing))
            activity.settled = time.monotonic()

    def _writers(self) -> defaultdict[str | None, set[str]]:
        """The files that each step's tasks may still be writing. Under None, the interpreter's."""
        writers: defaultdict[str | None, set[str]] = defaultdict(set)
        if not self.may_have_writers:
            return writers
        background = self._tasks.background
        found = list(open_for_writing(self._root, self._calls.may_have_mapped))
        for process, path in found:
            task = self._openers.get(path, process) if process == self._worker else process
            writers[background.get(task)].add(path)
        waiting, now = {held.thread for held in self._held.values()}, time.monotonic()
        for thread, (at, step, use) in list(self._last_change.items()):
            is_recent = now - at < SETTLE_SECONDS and os.path.exists(f"/proc/{thread}")
            if thread in waiting or is_recent:
                writers[step].update(filter(None, (use.path, use.to)))
            else:
                del self._last_change[thread]
        self._openers = {path: self._openers[path] for _, path in found if path in self._openers}
        self.may_have_writers = any(writers.values())
        self._calls.may_have_mapped &= self.may_have_writers
        return writers

    def _report(self, step: str, **more: object) -> None:
        activity = self._steps[step]
        self._send(type="files", step=step, created=activity.created, read=activity.read, **more)
        activity.created, activity.read = [], []
