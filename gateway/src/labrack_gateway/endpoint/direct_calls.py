"""A well-formed tool call of MCP 2026-07-28 goes straight to the relay, for a third less CPU.

The SDK's own functions check it. Whatever they doubt goes to the SDK's server, which explains it.
"""

from contextlib import suppress

import mcp_types as types
from mcp.server.runner import modern_error_data
from mcp.shared import inbound
from mcp.shared.exceptions import MCPError
from mcp_types.methods import serialize_server_result, validate_client_request
from mcp_types.version import LATEST_MODERN_VERSION as VERSION
from pydantic_core import from_json, to_json
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from labrack_gateway.endpoint.client import NotifiedClient
from labrack_gateway.endpoint.server import SERVER_INFO, relayed_result
from labrack_gateway.principal import Principal
from labrack_gateway.relay import ClientRequest
from labrack_gateway.services import GatewayServices
from labrack_gateway.upstreams.base import Json
from labrack_shared.protocol.call_replies import CallReply

CALL = "tools/call"
# From a tool these are no fault of the HTTP request's.
ORDINARY_ERRORS = (types.PARSE_ERROR, types.INVALID_REQUEST, types.INVALID_PARAMS)


async def answer_directly(
    gateway: GatewayServices, body: bytes, scope: Scope, receive: Receive, send: Send
) -> bool:
    """False, with nothing done, for a call that is left to the SDK."""
    headers = {key.decode("latin-1"): value.decode("latin-1") for key, value in scope["headers"]}
    route = None
    with suppress(ValueError):
        request = types.JSONRPCRequest.model_validate(message := from_json(body))
        validate_client_request(CALL, VERSION, request.params)
        route = inbound.classify_inbound_request(message, headers=headers)
    if not isinstance(route, inbound.InboundModernRoute):
        return False
    principal: Principal = scope["state"]["principal"]
    params, reply = message["params"], CallReply(receive, send)
    tool = gateway.catalog.view(principal).tools.get(params["name"])
    if tool and tool.header_map:
        return False
    client = NotifiedClient(params["_meta"], reply.notify)
    incoming = ClientRequest(principal, params, client, headers)
    with reply.while_wanted():
        reply.watch()
        try:
            result = await relayed_result(gateway.search.call_tool, incoming, modern=True)
            # A built-in server's SDK has checked its result, and an extension's has its own shape.
            is_built_in = tool and tool.source.origin == "built_in"
            if not is_built_in and result["resultType"] in types.CORE_RESULT_TYPES:
                result = _checked(result)
            result["_meta"] = (result.get("_meta") or {}) | SERVER_INFO
            answer, status = {"result": result}, 200
        except Exception as cause:  # noqa: BLE001 - this is the edge
            error = modern_error_data(cause)
            answer = {"error": error.model_dump(exclude_none=True)}
            status = inbound.ERROR_CODE_HTTP_STATUS.get(error.code, 200)
            status = 200 if error.code in ORDINARY_ERRORS else status
        text = to_json({"jsonrpc": "2.0", "id": request.id, **answer}, inf_nan_mode="null")
        await Response(text, status, media_type="application/json")(scope, receive, reply.send)
    return True


def _checked(result: Json) -> Json:
    try:
        return serialize_server_result(CALL, VERSION, result)
    except ValueError:
        raise MCPError(types.INTERNAL_ERROR, "Handler returned an invalid result") from None
