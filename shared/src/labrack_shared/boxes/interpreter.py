"""One live interpreter in its box, from the server's side of the channel."""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from labrack_shared import errors
from labrack_shared.boxes import messages
from labrack_shared.boxes.backends import backend_for
from labrack_shared.boxes.backends.contract import Box
from labrack_shared.boxes.file_tracker import FileTracker
from labrack_shared.boxes.launch import (
    Additions,
    CodeLanguage,
    Language,
    interpreter_for,
    plan_launch,
)
from labrack_shared.boxes.limits import error_for
from labrack_shared.boxes.output import PrintedText
from labrack_shared.boxes.session_packages import SessionPackages
from labrack_shared.capacity.monitor import CapacityMonitor, watched
from labrack_shared.capacity.process_trees import since_boot
from labrack_shared.capacity.work import Work
from labrack_shared.formatting import format_bytes
from labrack_shared.settings import Sandbox, Settings
from labrack_shared.workspace.environments import EnvironmentStore
from labrack_shared.workspace.recorder import Recorder
from labrack_shared.workspace.workspace import Workspace

START_SECONDS = 60
START_BYTES = 10**7
"""The least that an interpreter takes. It counts as this until it has been measured."""
TICK_SECONDS = 1.0
SHELL_STOP_SHARE = 0.6
"""Of `interrupt_seconds`. Then a command is killed, which spares its interpreter."""
STOPPING = {"failure": errors.Cancelled("The code is being stopped.").as_json()}

ToolCaller = Callable[[messages.ToolRequest], Awaitable[dict[str, Any]]]


@dataclass
class CodeRun:
    """The output and the outcome of one piece of code."""

    printed: PrintedText
    code: str = ""
    language: CodeLanguage = "python"
    done: messages.Done | None = None
    """None if the interpreter ended first."""
    stop_reason: errors.LabrackError | None = None
    """Why the code was not left to finish."""
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    call_tool: ToolCaller | None = None
    """Makes the code's tool calls, until the code has to stop."""
    tool_call: tuple[messages.ToolRequest, asyncio.Task[None]] | None = None
    deadline: float | None = None
    """Of its time limit. None until the code has been sent."""
    paused_at: float | None = None

    def stop(self, why: errors.LabrackError) -> None:
        if self.stop_reason is None:
            self.stop_reason = why
            self.changed.set()


class Interpreter:
    def __init__(
        self,
        box: Box,
        language: Language,
        limits: Sandbox,
        packages: SessionPackages | None,
        work: Work,
    ) -> None:
        self.id = secrets.token_hex(4)
        self.language, self.limits, self.packages = language, limits, packages
        self.versions: dict[str, str] = {}
        """Of the language, and of the packages that are loaded."""
        self.end_reason: errors.LabrackError | None = None
        """None while it lives."""
        self.unlinked_bytes = 0
        """Disk space in deleted files that its processes hold open."""
        self.active_at = time.monotonic()
        """When it was last known to do anything, in a call or between calls."""
        self.became_active = asyncio.Event()
        """Set with `active_at`, and at its end."""
        self.has_writers = False
        """One of its processes may have a file of the session open for writing."""
        self.is_quiet = False
        """Nothing in it has run since this became true."""
        self.work = work
        self.missing_folders: list[str] = []
        """The lab folders that could not be reached at its start."""
        self.files = FileTracker(self._send)
        self._box = box
        self._run = CodeRun(PrintedText(limits.max_output))
        self._destroying: asyncio.Future[None] | None = None
        self._listening = asyncio.create_task(self._listen())
        soon = asyncio.get_running_loop().call_soon_threadsafe
        work.pid, work.set_weight, work.state = box.pid, box.set_weight, "running"
        work.measure = lambda: self.is_quiet or soon(self._send, {"type": "measure"})
        work.must_end.add_done_callback(lambda why: soon(self._start_destroying, why.result()))

    @classmethod
    async def start_in(
        cls,
        workspace: Workspace,
        wanted: CodeLanguage,
        settings: Settings,
        additions: Additions = Additions(),  # noqa: B008 - it is frozen
        monitor: CapacityMonitor | None = None,
    ) -> Self:
        """One with the files, packages and lab folders that the workspace's caller has."""
        viewed, additions = workspace.viewed, replace(additions, lab=workspace.lab)
        if workspace.role == "reader":
            shared = viewed.files.root, workspace.files.recorded_path("")
            additions = replace(additions, shared=shared)
        if monitor:
            additions = replace(additions, user=workspace.caller.user_id)
        folder = workspace.session.files.root
        return await cls.start(wanted, folder, settings, viewed.environment, additions, monitor)

    @classmethod
    async def start(
        cls,
        wanted: CodeLanguage,
        folder: Path,
        settings: Settings,
        store: EnvironmentStore | None = None,
        additions: Additions = Additions(),  # noqa: B008 - it is frozen
        monitor: CapacityMonitor | None = None,
    ) -> Self:
        """One that can run this language in `folder`, with the packages of `store`.

        With a `monitor`, it starts and lives only while there is room for it.
        """
        backend, language = backend_for(settings.sandbox), interpreter_for(wanted)
        work = Work(additions.user or "", None, "starting", START_BYTES, is_box=True, is_busy=False)
        with ExitStack() as until_started:
            until_started.enter_context(watched(work, monitor))
            if monitor:
                await asyncio.to_thread(monitor.make_room)
            if work.must_end.done():
                raise work.must_end.result()
            if packages := SessionPackages(store) if store else None:
                until_started.callback(packages.release)
                additions = replace(
                    additions, layers=packages.store.layers, rscript=packages.rscript
                )
            plan = partial(plan_launch, backend, language, folder, settings, additions)
            spec, lines, missing_folders = await asyncio.to_thread(plan)
            self = cls(await backend.start(spec), language, settings.sandbox, packages, work)
            self.missing_folders = missing_folders
            self.when_over(until_started.pop_all().close)
        try:
            for line in lines:
                self._send(line)
            await self._wait(START_SECONDS)
            if work.must_end.done():
                raise work.must_end.result()
            if self._run.done is None:
                stderr = " ".join(self._run.printed.text("stderr").split())[-600:]
                ended = self.end_reason
                why = stderr or (ended.message if ended else "It did not answer.")
                raise errors.Unavailable(f"{language.title()} did not start in the sandbox: {why}")
        except BaseException:
            await self.end(errors.Cancelled("It did not start."))
            raise
        work.ready_at = since_boot()
        return self

    async def run(
        self,
        code: str,
        seconds: float,
        step: Recorder | None = None,
        log: Callable[[CodeRun], object] | None = None,
        call_tool: ToolCaller | None = None,
        language: CodeLanguage | None = None,
    ) -> CodeRun:
        """Run code to its end. A cancel interrupts it, and is reported in `stop_reason`.

        Args:
            step: What keeps versions, and records the files that the code uses.
            log: Called now and then while it runs.
            language: That of the code, if it is not the interpreter's.
        """
        language = language or self.language
        if step:
            step.code_began(language, self.id)
            await self.files.begin(step)
        printed = PrintedText(self.limits.max_output)
        run = self._run = CodeRun(printed, code, language, call_tool=call_tool)
        run.deadline, final = time.monotonic() + seconds, None
        request = {
            "type": "run",
            "language": language,
            "code": code,
            "step": step.id if step else "",
        }
        stop_seconds = SHELL_STOP_SHARE * self.limits.interrupt_seconds
        self._note_activity()
        self._send({**request, "stop_seconds": stop_seconds, **self._package_changes()})
        try:
            while not (run.done or run.stop_reason or self.end_reason):
                left = TICK_SECONDS if run.paused_at else run.deadline - time.monotonic()
                if left <= 0:
                    message = f"The code was stopped at its time limit of {seconds:g} s."
                    next_step = "Give a larger timeout_seconds, or do less in one call."
                    run.stop(errors.TimedOut(message, next_step))
                await self._wait(min(left, TICK_SECONDS))
                if log:
                    log(run)
        except asyncio.CancelledError as cancel:
            if task := asyncio.current_task():
                task.uncancel()  # Otherwise the time-outs below would be raised as cancels.
            # A cancel has a reason when the session or the server is ending.
            final = errors.Cancelled(str(cancel)) if cancel.args else None
            run.stop(final or errors.Cancelled(errors.CALL_CANCELLED))
        try:
            self._stop_tool_calls(run)
            await self._interrupt(run)
            if final:
                await self.end(final)
        finally:
            if run.done is None:
                run.stop(self.end_reason or errors.Cancelled(errors.CALL_CANCELLED))
                await self.end(errors.ExecutionFailed("It did not stop when it was interrupted."))
        return run

    def pause(self) -> None:
        """Stop the running code's processes, and its time limit, until `resume` or an interrupt."""
        run = self._run
        if run.deadline and not (run.done or run.stop_reason or run.paused_at):
            run.paused_at = time.monotonic()
            self._send({"type": "pause"})

    def resume(self) -> None:
        run = self._run
        if run.deadline and run.paused_at:
            run.deadline += time.monotonic() - run.paused_at
            run.paused_at = None
            run.changed.set()
            self._send({"type": "resume"})

    async def end(self, why: errors.LabrackError) -> None:
        await asyncio.shield(self._start_destroying(why))
        await asyncio.shield(self._listening)

    @property
    def is_running(self) -> bool:
        return self._run.done is None and self.end_reason is None

    def when_over(self, callback: Callable[[], object]) -> None:
        """Once its processes have ended, and what they did is recorded."""
        self._listening.add_done_callback(lambda _: callback())

    def _note_activity(self) -> None:
        self.active_at = time.monotonic()
        self.became_active.set()

    def _start_destroying(self, why: errors.LabrackError) -> asyncio.Future[None]:
        if self._destroying is None:
            self.end_reason, self.work.state = why, "ending"
            self._note_activity()
            self._run.changed.set()
            self._destroying = asyncio.ensure_future(self._box.destroy())
        return self._destroying

    async def _interrupt(self, run: CodeRun) -> None:
        deadline = time.monotonic() + self.limits.interrupt_seconds
        # More than once: the first may come before the code has begun, or be caught by it.
        while not (run.done or self.end_reason) and (left := deadline - time.monotonic()) > 0:
            self._send({"type": "interrupt"})
            await self._wait(min(left, TICK_SECONDS))

    def _start_tool_call(self, request: messages.ToolRequest) -> None:
        run = self._run

        async def call_and_reply(call_tool: ToolCaller) -> None:
            await self.files.hand_out(request.arguments)
            self._reply(request, await call_tool(request))

        if run.tool_call:
            run.tool_call[1].cancel()  # Code makes one call at a time, so it has abandoned this.
        if run.call_tool:
            run.tool_call = request, asyncio.create_task(call_and_reply(run.call_tool))
        else:
            self._reply(request, STOPPING)

    def _stop_tool_calls(self, run: CodeRun) -> None:
        """Cancel the tool that the code is waiting for, and refuse further requests."""
        run.call_tool = None
        if run.tool_call and run.tool_call[1].cancel() and not run.done:
            # The interrupt first, so that code which catches tools' errors does not carry on.
            self._send({"type": "interrupt"})
            self._reply(run.tool_call[0], STOPPING)

    def _reply(self, request: messages.ToolRequest, reply: dict[str, Any]) -> None:
        self._send(
            {"type": "tool_reply", "number": request.number, **reply, **self._package_changes()}
        )

    def _package_changes(self) -> Mapping[str, object]:
        return self.packages.changes() if self.packages else {}

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._run.changed.wait()
        self._run.changed.clear()

    def _send(self, message: object) -> None:
        if not self._box.writer.is_closing():
            self._box.writer.write(json.dumps(message).encode() + b"\n")

    async def _listen(self) -> None:
        with suppress(OSError, ValueError):
            while line := await self._box.reader.readline():
                if line.startswith(b"{"):
                    self._receive(line)
                else:  # An error message of the backend's, or a traceback of the supervisor's.
                    text = line.decode(errors="replace")
                    self._add_output(messages.Output(type="output", stream="stderr", text=text))
        await self._start_destroying(errors.ExecutionFailed("The sandbox ended unexpectedly."))
        await self.files.close()

    def _receive(self, line: bytes) -> None:
        self._note_activity()
        match message := messages.parse(line):
            case messages.Output():
                self._add_output(message)
            case messages.Done():
                self.versions = message.versions or self.versions
                self.files.end(message.files)
                self._run.done = message
                self._run.changed.set()
            case messages.Files():
                self.files.receive(message)
            case messages.ToolRequest():
                self._start_tool_call(message)
            case messages.Measured():
                self.unlinked_bytes, self.work.memory = message.unlinked, message.memory
                self.work.is_busy = message.activity == "busy"
                self.is_quiet = message.activity == "quiet"
                self.has_writers = message.has_writers
                self.work.note_change()
            case messages.Ended():
                self._start_destroying(error_for(message, self.limits))

    def _add_output(self, output: messages.Output) -> None:
        run = self._run
        run.printed.add(output.stream, output.text)
        if run.printed.is_full:
            limit = format_bytes(self.limits.max_output)
            message = f"The code was stopped at the output limit of {limit}."
            run.stop(errors.LimitExceeded(message, "Print less, and write long results to a file."))
