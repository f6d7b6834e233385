"""A plain command as a tool: the arguments as JSON on stdin, the answer on stdout."""

import asyncio

from pydantic_core import to_json

from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.arguments import ArgumentSchema
from labrack_gateway.upstreams.base import TOOLS, Json, RawListing, Request, Upstream
from labrack_gateway.upstreams.process import ENCODING, TAIL_CHARACTERS, Command
from labrack_gateway.upstreams.replies import binary_result, read_within, text_result
from labrack_gateway.upstreams.secrets import hide
from labrack_shared.errors import ExecutionFailed
from labrack_shared.queues import FairQueue
from labrack_shared.text import decode_text

RUNS_PER_USER = 8


class CommandUpstream(Upstream):
    def __init__(self, command: Command, description: str, schema: Json | None) -> None:
        self._command, self._description = command, description
        self._arguments, self._turns = ArgumentSchema(schema), FairQueue(per_user=RUNS_PER_USER)

    async def discover_all_tools(self, principal: Principal | None) -> RawListing:
        tool = {"name": self._command.name, "description": self._description}
        return RawListing({TOOLS: [tool | {"inputSchema": self._arguments.schema}]})

    async def call_tool(self, request: Request) -> Json:
        assert request.principal
        async with self._turns.turn(request.principal.caller.user_id):
            return await self._run(request)

    async def _run(self, request: Request) -> Json:
        arguments = await asyncio.to_thread(self._arguments.parse, request.params["arguments"])
        process = await self._command.start()
        try:
            process.write(to_json(arguments) + b"\n", last=True)
            output = await read_within(self._command.max_bytes, process.stdout.read)
            status = await process.wait()
        finally:
            process.stop()
        text = decode_text(output, ENCODING)
        if status:
            stdout = hide(text or "", request.secrets)[-TAIL_CHARACTERS:]
            raise ExecutionFailed(
                f"{self._command.name} ended with status {status}.",
                details={"stdout": stdout, "stderr": process.stderr},
            )
        if text is None:
            return binary_result(request, output, "application/octet-stream")
        return text_result(text)
