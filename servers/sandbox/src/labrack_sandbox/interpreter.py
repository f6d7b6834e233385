"""One live interpreter in its sandbox, from the server's side of the channel."""

import asyncio
import json
import secrets
import signal
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

from labrack_sandbox.backends import Backend, Box, Language
from labrack_sandbox.backends.contract import PROGRAMS
from labrack_sandbox.messages import Done, Ended, Output, Question, Unlinked, parse
from labrack_shared.errors import (
    Cancelled,
    ExecutionFailed,
    LabrackError,
    LimitExceeded,
    TimedOut,
    Unavailable,
)
from labrack_shared.formatting import format_bytes
from labrack_shared.paths import SANDBOX_MOUNT
from labrack_shared.settings.sandbox import Sandbox

NAMES: dict[Language, str] = {"python": "Python", "r": "R"}
WORKERS: dict[Language, tuple[str, ...]] = {
    "python": ("-B", "-s", f"{PROGRAMS}/python_worker.py"),
    "r": ("--vanilla", f"{PROGRAMS}/r_worker.R"),
}
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
START_SECONDS = 60
TICK_SECONDS = 1.0

Answerer = Callable[[Question], Awaitable[dict[str, Any]]]


@dataclass
class Run:
    """What became of one piece of code."""

    output: list[Output] = field(default_factory=list)
    printed: int = 0
    done: Done | None = None
    """None if the interpreter ended first."""
    stopped: LabrackError | None = None
    """Why the code was not left to finish."""
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    answerer: Answerer | None = None
    """Makes the code's tool calls, until the code has to stop."""
    answering: tuple[Question, asyncio.Task[None]] | None = None

    def text(self, stream: str) -> str:
        return "".join(piece.text for piece in self.output if piece.stream == stream)

    def stop(self, why: LabrackError) -> None:
        if self.stopped is None:
            self.stopped = why
            self.changed.set()


class Interpreter:
    def __init__(self, box: Box, language: Language, limits: Sandbox) -> None:
        self.id = secrets.token_hex(4)
        self.language = language
        self.versions: dict[str, str] = {}
        """Of the language, and of the packages that are loaded."""
        self.ending: LabrackError | None = None
        """Why it ended, once it has."""
        self.unlinked_bytes = 0
        """Disk that its processes hold in files without a name."""
        self._box = box
        self._limits = limits
        self._run = Run()
        self._destroying: asyncio.Future[None] | None = None
        self._listening = asyncio.create_task(self._listen())

    @classmethod
    async def start(
        cls, backend: Backend, language: Language, folder: Path, limits: Sandbox
    ) -> Self:
        self = cls(await backend.start(language, folder), language, limits)
        starting = self._run
        try:
            self._send(_programs())
            self._send(self._orders())
            with suppress(TimeoutError):
                await asyncio.wait_for(starting.changed.wait(), START_SECONDS)
            if starting.done is None:
                said = " ".join(starting.text("stderr").split())[-600:]
                why = said or (self.ending.message if self.ending else "It did not answer.")
                raise Unavailable(f"{NAMES[language]} did not start in the sandbox: {why}")
        except BaseException:
            await self.end(Cancelled("It did not start."))
            raise
        return self

    async def run(
        self,
        code: str,
        seconds: float,
        folders: Sequence[str] = (),
        log: Callable[[Run], None] | None = None,
        answerer: Answerer | None = None,
    ) -> Run:
        """Run code to its end. A cancel interrupts it, and is reported in `stopped`.

        Args:
            folders: Where in the session to note the files that the code reads.
            log: Called now and then while it runs.
        """
        run = self._run = Run(answerer=answerer)
        deadline = time.monotonic() + seconds
        self._send({"type": "run", "code": code, "folders": folders})
        try:
            while not (run.done or run.stopped or self.ending):
                if (left := deadline - time.monotonic()) <= 0:
                    run.stop(
                        TimedOut(
                            f"The code was stopped at its time limit of {seconds:g} s.",
                            "Give a larger timeout_seconds, or do less in one call.",
                        )
                    )
                await self._wait(min(left, TICK_SECONDS))
                if log:
                    log(run)
        except asyncio.CancelledError:
            if task := asyncio.current_task():
                task.uncancel()  # Or the time-outs that follow would pass for cancels.
            run.stop(Cancelled("The call was cancelled."))
        try:
            self._hang_up(run)
            await self._interrupt(run)
        finally:
            if run.done is None:
                run.stop(self.ending or Cancelled("The call was cancelled."))
                await self.end(ExecutionFailed("It did not stop when it was interrupted."))
        return run

    async def end(self, why: LabrackError) -> None:
        await asyncio.shield(self._begin_ending(why))
        await asyncio.shield(self._listening)

    def _begin_ending(self, why: LabrackError) -> asyncio.Future[None]:
        if self._destroying is None:
            self.ending = why
            self._run.changed.set()
            self._destroying = asyncio.ensure_future(self._box.destroy())
        return self._destroying

    async def _interrupt(self, run: Run) -> None:
        deadline = time.monotonic() + self._limits.interrupt_seconds
        # More than once: the first may come before the code has begun, or be caught by it.
        while not (run.done or self.ending) and (left := deadline - time.monotonic()) > 0:
            self._send({"type": "interrupt"})
            await self._wait(min(left, TICK_SECONDS))

    def _take_question(self, question: Question) -> None:
        run = self._run

        async def answer(answerer: Answerer) -> None:
            self._answer(question, await answerer(question))

        if run.answering:
            run.answering[1].cancel()  # There is one at a time, so the code has given that one up.
        if run.answerer:
            run.answering = question, asyncio.create_task(answer(run.answerer))
        else:
            self._refuse(question)

    def _hang_up(self, run: Run) -> None:
        """Cancel the tool that the code is waiting for, and take no more questions."""
        run.answerer = None
        if run.answering and run.answering[1].cancel() and not run.done:
            # The interrupt first, so that code which catches tools' errors does not carry on.
            self._send({"type": "interrupt"})
            self._refuse(run.answering[0])

    def _refuse(self, question: Question) -> None:
        self._answer(question, {"failure": Cancelled("The code is being stopped.").as_json()})

    def _answer(self, question: Question, answer: dict[str, Any]) -> None:
        self._send({"type": "answer", "number": question.number, **answer})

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
                else:  # The backend's own complaint, or the supervisor's last words.
                    text = line.decode(errors="replace")
                    self._keep(Output(type="output", stream="stderr", text=text))
        await self._begin_ending(ExecutionFailed("The sandbox ended unexpectedly."))

    def _receive(self, line: bytes) -> None:
        match message := parse(line):
            case Output():
                self._keep(message)
            case Done():
                self.versions = message.versions or self.versions
                self._run.done = message
                self._run.changed.set()
            case Question():
                self._take_question(message)
            case Unlinked():
                self.unlinked_bytes = message.size
            case Ended():
                self._begin_ending(self._explain(message))

    def _keep(self, output: Output) -> None:
        run, limit = self._run, self._limits.max_output
        room = limit - run.printed
        run.printed += len(output.text.encode(errors="replace"))
        if room > 0:
            output.text = output.text[:room]
            run.output.append(output)
        if run.printed > limit:
            run.stop(
                LimitExceeded(
                    f"The code was stopped at the output limit of {format_bytes(limit)}.",
                    "Print less, and write long results to a file.",
                )
            )

    def _explain(self, ended: Ended) -> LabrackError:
        if ended.reason == "memory" or ended.status == -signal.SIGKILL:
            cause = "passed" if ended.reason == "memory" else "was killed, most likely for passing"
            return LimitExceeded(
                f"The code {cause} the memory limit of {format_bytes(self._limits.max_memory)}.",
                "Work on less data at a time, or with fewer processes.",
            )
        if ended.status == -signal.SIGXFSZ:
            return LimitExceeded(
                f"The code passed the file size limit of "
                f"{format_bytes(self._limits.max_file_size)}.",
                "Split the file, or ask the administrator to raise the limit.",
            )
        if ended.reason == "channel":
            return ExecutionFailed("The code closed or wrote to the interpreter's own channel.")
        if ended.status < 0 and -ended.status in signal.valid_signals():
            return ExecutionFailed(f"The interpreter crashed: {signal.strsignal(-ended.status)}.")
        return ExecutionFailed(f"The interpreter exited with status {ended.status}.")

    def _orders(self) -> dict[str, object]:
        """The arguments of the supervisor."""
        limits = self._limits
        return {
            "folder": SANDBOX_MOUNT,
            "command": [self._box.program, *WORKERS[self.language]],
            "environment": {
                **dict.fromkeys(THREAD_VARIABLES, str(limits.cpus)),
                "HOME": "/tmp",
                "USER": "sandbox",
                "LANG": "C.UTF-8",
                "TZ": "UTC",
                "NO_COLOR": "1",
                "MPLBACKEND": "module://labrack_figures",
                "MATPLOTLIBRC": PROGRAMS,
                "SESSION_DIR": SANDBOX_MOUNT,
            },
            "rlimits": {
                # Not RLIMIT_AS, which also counts what libraries reserve and never use.
                "RLIMIT_DATA": limits.max_memory,
                "RLIMIT_FSIZE": limits.max_file_size,
                "RLIMIT_CORE": 0,
                "RLIMIT_NOFILE": 4096,
                **self._box.rlimits,
            },
            "max_memory": limits.max_memory,
            "max_processes": limits.max_processes,
            "max_output": limits.max_output,
        }


@cache
def _programs() -> dict[str, str]:
    inside = Path(__file__).with_name("inside")
    sources = [*inside.rglob("*.py"), *inside.glob("*.R"), inside / "matplotlibrc"]
    return {str(path.relative_to(inside)): path.read_text("utf-8") for path in sources}
