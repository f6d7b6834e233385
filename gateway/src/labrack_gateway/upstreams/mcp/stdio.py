"""A local MCP server, one JSON message a line."""

from pydantic_core import to_json

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Json
from labrack_gateway.upstreams.mcp.channel import Duplex
from labrack_gateway.upstreams.network import too_large
from labrack_gateway.upstreams.process import Command, Process
from labrack_shared.errors import Unavailable


class Stdio(Duplex):
    def __init__(self, command: Command, background: Background, max_bytes: int) -> None:
        super().__init__(command.name, background)
        self._command, self._max_bytes = command, max_bytes
        self._process: Process | None = None

    async def open(self, principal: Principal | None) -> None:
        self._process = await Process.start(self._command, self._background, self._max_bytes)
        self._background.start(self._read(self._process))

    async def send(self, message: Json, principal: Principal | None) -> None:
        assert self._process
        self._process.write(to_json(message) + b"\n")

    def close(self) -> None:
        self._end(Unavailable(f"{self.name} was stopped before it answered."))
        if self._process:
            self._process.stop()

    async def _read(self, process: Process) -> None:
        try:
            while line := await process.stdout.readline():
                await self._deliver(line)
            self.closed.set()
            process.stop()
            status = await process.wait()
            ending = f"{self.name} ended with status {status}."
            self._end(Unavailable(f"{ending} {process.stderr[-500:]}".strip()))
        except ValueError:
            self._end(too_large(self._max_bytes))
        finally:
            self.close()
