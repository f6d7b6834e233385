"""For the server that runs users' code: the tools that the code may call, and its calls.

These routes take a run's pass and no other credential, and no other route takes a pass.
"""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from labrack_gateway.catalog.search_tools import SCHEMAS
from labrack_gateway.principal import Principal
from labrack_gateway.relay import ClientRequest
from labrack_gateway.routes.dependencies import Services
from labrack_shared.errors import ExecutionFailed, InvalidInput
from labrack_shared.protocol.code_runs import CALLED_BY_META, ROUTE, WHOLE_META

router = APIRouter(prefix=ROUTE, include_in_schema=False)


class ToolCall(BaseModel):
    name: str
    arguments: dict[str, Any]
    step: str = Field(max_length=100)


async def _code(request: Request, gateway: Services) -> Principal:
    secret = request.headers.get("authorization", "").removeprefix("Bearer ")
    principal = gateway.runs.principal_of(secret)
    gateway.authenticator.refuse_if_revoked(principal)
    request.state.principal = principal
    gateway.pacing.note_request(principal.caller.user_id)
    return principal


RunningCode = Annotated[Principal, Depends(_code)]


@router.get("/tools")
async def list_for_code(code: RunningCode, gateway: Services, name: str = "") -> Response:
    """The tools' names, with the schema of the one that is named: all would be megabytes."""
    if not name:  # A call of that tool follows, and is charged.
        gateway.rate_limit.charge(code.caller.user_id)
    view = await gateway.catalog.listed_view(code)
    schemas = {t.name: t.definition["inputSchema"] for t in view.tools.values() if not t.runs_code}
    schemas |= SCHEMAS if view.unlisted else {}
    return _json({tool: schema if tool == name else None for tool, schema in schemas.items()})


@router.post("/call")
async def call_for_code(request: Request, code: RunningCode, gateway: Services) -> Response:
    """The result, as MCP has it, and whether the tool is `builtIn`. Hanging up cancels the call."""
    try:
        asked = ToolCall.model_validate_json(await request.body())
    except ValidationError:
        raise InvalidInput("The arguments are nested too deeply, or are not valid JSON.") from None
    params = {"name": asked.name, "arguments": asked.arguments}
    meta = {WHOLE_META: True, CALLED_BY_META: asked.step}
    incoming = ClientRequest(code, params, for_built_in=meta)
    calling = asyncio.create_task(gateway.search.call_tool(incoming))
    hanging_up = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([calling, hanging_up], return_when=asyncio.FIRST_COMPLETED)
        if not calling.done():
            raise ClientDisconnect
        tool = gateway.catalog.view(code).tools.get(asked.name)
        return _json(
            calling.result() | {"builtIn": bool(tool and tool.source.origin == "built_in")}
        )
    except MCPError as error:
        raise ExecutionFailed(error.message) from None
    finally:
        calling.cancel()
        hanging_up.cancel()


def _json(body: object) -> Response:
    return Response(to_json(body), media_type="application/json")
