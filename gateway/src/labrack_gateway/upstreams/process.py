"""Runs a registered command: no shell, a clean environment, and a process group of its own."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from labrack_gateway.background import Background
from labrack_gateway.upstreams.base import Unreachable
from labrack_gateway.upstreams.secrets import hide
from labrack_shared.text import decode_text

INHERITED = ("PATH", "LANG", "LC_ALL", "TZ")
ENCODING = "utf-8"
"""What a command is expected to write. Other output is decoded as a file would be."""
STOP_SECONDS = 1
TAIL_CHARACTERS = 2000
# More than is shown, since half a secret would not be recognised.
TAIL_BYTES = 32_000
UTF8_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


@dataclass(frozen=True)
class Command:
    name: str
    words: Sequence[str]
    secrets: Mapping[str, str]
    """Environment variables that hold its keys."""
    home: Path
    """Its home and working folder."""
    max_bytes: int
    background: Background

    async def start(self) -> "CommandProcess":
        inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            _, process = await asyncio.get_running_loop().subprocess_exec(
                lambda: CommandProcess(self),
                *self.words,
                env={**inherited, "HOME": str(self.home), **self.secrets},
                cwd=self.home,
                start_new_session=True,
            )
        except OSError as error:
            raise Unreachable(f"{self.name} cannot be started: {error.strerror}.") from None
        return process


class CommandProcess(asyncio.SubprocessProtocol):
    """When the command ends, for any reason, so do all the processes that it started."""

    def __init__(self, command: Command) -> None:
        self.stdout = asyncio.StreamReader(command.max_bytes)
        self._command, self._stderr = command, b""
        self._exited, self._drained = asyncio.Event(), asyncio.Event()
        self._stopping = False

    @property
    def stderr(self) -> str:
        """The end of its error output, with its secrets hidden."""
        text = hide(decode_text(self._stderr, ENCODING) or "", self._command.secrets.values())
        return text.strip()[-TAIL_CHARACTERS:]

    def write(self, data: bytes, *, last: bool = False) -> None:
        stdin = self._transport.get_pipe_transport(0)
        if stdin and not stdin.is_closing():
            stdin.write(data)  # type: ignore[attr-defined]
            if last:
                stdin.close()

    async def wait(self) -> int:
        await self._drained.wait()
        return self._transport.get_returncode() or 0

    def stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            self._command.background.finish(self._stop())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport: asyncio.SubprocessTransport = transport  # type: ignore[assignment]
        if stdout := self._transport.get_pipe_transport(1):
            self.stdout.set_transport(stdout)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 1:
            self.stdout.feed_data(data)
        elif len(stderr := self._stderr + data) > TAIL_BYTES:
            # Half a character at the start would make all the rest read as another encoding.
            self._stderr = stderr[-TAIL_BYTES:].lstrip(UTF8_CONTINUATION_BYTES)
        else:
            self._stderr = stderr

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.stdout.feed_eof()

    def process_exited(self) -> None:
        self._exited.set()
        self._signal(signal.SIGKILL)
        self.stop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    async def _stop(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL):
            if not self._exited.is_set():
                self._signal(number)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._exited.wait(), STOP_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._drained.wait(), STOP_SECONDS)
        self._transport.close()
        self.stdout.feed_eof()
        self._drained.set()

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._transport.get_pid(), number)
