"""The client behind a request, as upstreams may address it."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import mcp_types as types
from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import RootModel, ValidationError

from labrack_gateway.upstreams.base import Client, Json
from labrack_gateway.upstreams.mcp.transport import as_object

Context = ServerRequestContext[Any, Any]

LEVELS = get_args(types.LoggingLevel)
QUESTIONS: dict[str, tuple[str, type[Any]]] = {
    "elicitation/create": ("elicitation", types.ElicitRequest),
    "sampling/createMessage": ("sampling", types.CreateMessageRequest),
    "roots/list": ("roots", types.ListRootsRequest),
}
RELAYED_CAPABILITIES = {capability for capability, _ in QUESTIONS.values()}
PROGRESS = "notifications/progress"
NOTIFICATIONS: dict[str, type[Any]] = {
    PROGRESS: types.ProgressNotification,
    "notifications/message": types.LoggingMessageNotification,
    "notifications/elicitation/complete": types.ElicitCompleteNotification,
}


def connection_of(context: Context) -> Connection:
    """The state of a session of MCP before 2026-07-28. The SDK has no public accessor for it."""
    return context.session._connection


class NotifiedClient(Client):
    def __init__(self, meta: Json, send: Callable[[Any], Awaitable[None]]) -> None:
        """From a request's `_meta`, in which a client of 2026-07-28 says all about itself."""
        self._send, self._progress_token = send, meta.get("progressToken")
        self.wants_progress = "progressToken" in meta
        self.retries_with_input, self.log_level = True, meta.get(types.LOG_LEVEL_META_KEY)
        self.capabilities = _relayed(meta.get(types.CLIENT_CAPABILITIES_META_KEY))
        self._name = as_object(meta.get(types.CLIENT_INFO_META_KEY)).get("name")

    def fitted(self, result: Json) -> Json:
        """Codex shows its model only `structuredContent` if there is any, and so no image."""
        blocks = result.get("content") if self._name == "codex-mcp-client" else None
        kinds = [as_object(b).get("type") for b in blocks] if isinstance(blocks, list) else []
        if "image" in kinds and (data := result.pop("structuredContent", None)) is not None:
            compact = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
            text = {"type": "text", "text": compact}  # A built-in tool has sent just this.
            result["content"] = [text, *(block for block in result["content"] if block != text)]
        return result

    async def notify(self, method: str, params: Json) -> None:
        if method == PROGRESS:
            params = params | {"progressToken": self._progress_token, "_meta": None}
        if method in NOTIFICATIONS and self._wants(method, params):
            with suppress(ValidationError):  # A malformed notice is no reason to fail the call.
                await self._send(NOTIFICATIONS[method].model_validate({"params": params}))

    def _wants(self, method: str, params: Json) -> bool:
        if method != "notifications/message":
            return self.wants_progress if method == PROGRESS else not self.retries_with_input
        wanted = LEVELS[LEVELS.index(self.log_level) :] if self.log_level in LEVELS else ()
        return params.get("level") in wanted


class McpClient(NotifiedClient):
    def __init__(self, context: Context) -> None:
        send = partial(context.session.send_notification, related_request_id=context.request_id)
        super().__init__((context.params or {}).get("_meta") or {}, send)
        self._session, self._request_id = context.session, context.request_id
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            known = context.session.client_capabilities
            self.capabilities = _relayed(
                known and known.model_dump(by_alias=True, exclude_none=True)
            )
            self.log_level = connection_of(context).state.get("log_level", LEVELS[0])
            self.retries_with_input = False
            self._name = (said := context.session.client_params) and said.client_info.name

    async def ask(self, method: str, params: Json) -> Json:
        capability, kind = QUESTIONS.get(method, ("", types.PingRequest))
        if self.retries_with_input or capability not in self.capabilities:
            return await super().ask(method, params)
        related = ServerMessageMetadata(related_request_id=self._request_id)
        try:
            question = kind.model_validate({"params": params})
            answer = await self._session.send_request(question, RootModel[Json], metadata=related)
        except ValidationError:
            raise MCPError(types.INVALID_PARAMS, f"{method} or its answer is malformed.") from None
        return answer.root


def _relayed(declared: object) -> Json:
    return {key: value for key, value in as_object(declared).items() if key in RELAYED_CAPABILITIES}
