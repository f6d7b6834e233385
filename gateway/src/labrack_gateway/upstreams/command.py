"""A plain command as a tool: the arguments as JSON on stdin, the answer on stdout."""

from pydantic_core import to_json

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.arguments import Arguments, result_of
from labrack_gateway.upstreams.base import Json, RawListing, Request, Upstream
from labrack_gateway.upstreams.network import too_large
from labrack_gateway.upstreams.process import Command, Process
from labrack_gateway.upstreams.secrets import hide
from labrack_shared.errors import ExecutionFailed


class CommandUpstream(Upstream):
    def __init__(
        self,
        command: Command,
        description: str,
        arguments: Arguments,
        background: Background,
        max_bytes: int,
    ) -> None:
        self._command, self._description, self._arguments = command, description, arguments
        self._background, self._max_bytes = background, max_bytes
        self._running: set[Process] = set()

    async def discover_all_tools(self, principal: Principal | None) -> RawListing:
        tool = {"name": self._command.name, "description": self._description}
        return RawListing([tool | {"inputSchema": self._arguments.schema}])

    async def call_tool(self, request: Request) -> Json:
        arguments = self._arguments.parse(request.params["arguments"])
        process = await Process.start(self._command, self._background, self._max_bytes)
        self._running.add(process)
        try:
            process.write(to_json(arguments) + b"\n", last=True)
            output = bytearray()
            while chunk := await process.stdout.read(1 << 16):
                output += chunk
                if len(output) > self._max_bytes:
                    raise too_large(self._max_bytes)
            status = await process.wait()
        finally:
            self._running.discard(process)
            process.stop()
        text = output.decode("utf-8-sig", "replace")
        if status:
            raise ExecutionFailed(
                f"{self._command.name} ended with status {status}.",
                details={"stdout": hide(text, self.secrets)[-2000:], "stderr": process.stderr},
            )
        return result_of(text)

    def close(self) -> None:
        for process in self._running:
            process.stop()
