"""A well-formed tool call of MCP 2026-07-28 goes straight to the relay, for a third less CPU."""

import mcp_types as types
from mcp.shared.exceptions import MCPError
from mcp_types.methods import serialize_server_result
from mcp_types.version import LATEST_MODERN_VERSION
from starlette.types import Receive, Scope, Send

from labrack_gateway.endpoint.client import NotifiedClient
from labrack_gateway.endpoint.server import SERVER_INFO, relayed_result
from labrack_gateway.principal import Principal
from labrack_gateway.relay import ClientRequest
from labrack_gateway.services import GatewayServices
from labrack_gateway.upstreams.base import Json
from labrack_shared.protocol.call_replies import CALL, CallReply, headers_of_call, well_formed_call


async def answer_directly(
    gateway: GatewayServices, body: bytes, scope: Scope, receive: Receive, send: Send
) -> bool:
    """False, with nothing done, for a request that is left to the SDK."""
    if not ((headers := headers_of_call(scope)) and (call := well_formed_call(body, headers))):
        return False
    principal: Principal = scope["state"]["principal"]
    params, reply = call["params"], CallReply(receive, send)
    tool = gateway.catalog.view(principal).tools.get(params["name"])
    if tool and tool.header_map:
        return False
    client = NotifiedClient(params["_meta"], reply.notify)
    incoming = ClientRequest(principal, params, client, headers)

    async def relay() -> Json:
        result = await relayed_result(gateway.search.call_tool, incoming, modern=True)
        # A built-in server gives every result the same shape.
        result = result if tool and tool.source.origin == "built_in" else _checked(result)
        if isinstance(meta := result.get("_meta") or {}, dict):
            result["_meta"] = meta | SERVER_INFO
        return client.fitted(result)

    await reply.answer(call["id"], relay())
    return True


def _checked(result: Json) -> Json:
    if isinstance(kind := result["resultType"], str) and kind not in types.CORE_RESULT_TYPES:
        return result  # An extension's result has its own shape.
    try:
        return serialize_server_result(CALL, LATEST_MODERN_VERSION, result)
    except ValueError:
        raise MCPError(types.INTERNAL_ERROR, "Handler returned an invalid result") from None
