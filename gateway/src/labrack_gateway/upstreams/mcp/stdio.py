"""A local MCP server, one JSON message a line."""

from collections.abc import AsyncIterator

from pydantic_core import to_json

from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Json, Outage
from labrack_gateway.upstreams.mcp.transport import SingleStreamTransport
from labrack_gateway.upstreams.process import Command, CommandProcess
from labrack_gateway.upstreams.replies import too_large
from labrack_shared.errors import Unavailable


class StdioTransport(SingleStreamTransport):
    closes_on_timeout = True

    def __init__(self, command: Command) -> None:
        super().__init__(command.name, command.background)
        self._command = command
        self._process: CommandProcess | None = None

    async def open(self, principal: Principal | None) -> None:
        self._process = await self._command.start()
        self.background.start(self._read(self._lines(self._process)))

    async def send(self, message: Json, principal: Principal | None) -> None:
        assert self._process
        self._process.write(to_json(message) + b"\n")

    def close(self) -> None:
        if not self.closed.is_set():  # Else it has ended by itself, and `_lines` will say how.
            self._fail_waiting(Unavailable(f"{self.name} was stopped before it answered."))
        if self._process:
            self._process.stop()

    async def _lines(self, process: CommandProcess) -> AsyncIterator[bytes]:
        try:
            while line := await process.stdout.readline():
                yield line
        except ValueError:
            raise too_large(self._command.max_bytes) from None
        self.closed.set()
        process.stop()
        ending = f"{self.name} ended with status {await process.wait()}."
        raise Outage(f"{ending} {process.stderr[-500:]}".strip())
