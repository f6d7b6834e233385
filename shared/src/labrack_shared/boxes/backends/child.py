"""A child process with streams. asyncio's own holds a thread for each, before Python 3.12."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from labrack_shared.boxes.backends.contract import MAX_LINE_BYTES

EXIT_SECONDS = 0.5
POLL_SECONDS = 0.005


class _Output(asyncio.StreamReaderProtocol):
    def eof_received(self) -> bool:
        super().eof_received()
        return False  # Otherwise uvloop leaves the pipe open.


@dataclass(frozen=True)
class Child:
    reader: asyncio.StreamReader
    """Its stdout and stderr."""
    writer: asyncio.StreamWriter
    _process: subprocess.Popen[bytes]
    _output: asyncio.ReadTransport

    @classmethod
    async def start(cls, command: Sequence[str], *descriptors: int) -> Self:
        # In the loop's thread: bwrap's --die-with-parent ends it with the thread that started it.
        process = subprocess.Popen(  # noqa: ASYNC220 - as asyncio does
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={},  # --clearenv would leave ours readable in /proc.
            cwd="/",
            start_new_session=True,
            pass_fds=descriptors,
        )
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(MAX_LINE_BYTES)
        protocol = _Output(reader)
        try:
            output, _ = await loop.connect_read_pipe(lambda: protocol, process.stdout)
            pipe, _ = await loop.connect_write_pipe(asyncio.Protocol, process.stdin)
        except BaseException:
            with process:
                process.kill()
            raise
        return cls(reader, asyncio.StreamWriter(pipe, protocol, None, loop), process, output)

    @property
    def pid(self) -> int:
        return self._process.pid

    async def destroy(self) -> None:
        self.writer.close()
        try:
            # Killing comes second: in an orderly exit, each process is reaped by its parent.
            await asyncio.wait_for(self._gone(), EXIT_SECONDS)
        except TimeoutError:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            await self._gone()

    async def _gone(self) -> None:
        """It has ended, and so has all else that could write to its output."""
        while self._process.poll() is None or not self._output.is_closing():
            await asyncio.sleep(POLL_SECONDS)
