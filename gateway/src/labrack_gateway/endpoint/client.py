"""The client behind a request, as upstreams may address it."""

from typing import Any, get_args

import mcp_types as types
from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import RootModel, ValidationError

from labrack_gateway.upstreams.base import Client, Json

Context = ServerRequestContext[Any, Any]

LEVELS = get_args(types.LoggingLevel)
QUESTIONS: dict[str, tuple[str, type[Any]]] = {
    "elicitation/create": ("elicitation", types.ElicitRequest),
    "sampling/createMessage": ("sampling", types.CreateMessageRequest),
    "roots/list": ("roots", types.ListRootsRequest),
}
RELAYED_CAPABILITIES = {capability for capability, _ in QUESTIONS.values()}
NOTIFICATIONS: dict[str, type[Any]] = {
    "notifications/message": types.LoggingMessageNotification,
    "notifications/elicitation/complete": types.ElicitCompleteNotification,
}


def connection_of(context: Context) -> Connection:
    """The state of a session of MCP before 2026-07-28. The SDK has no public accessor for it."""
    return context.session._connection


class McpClient(Client):
    def __init__(self, context: Context) -> None:
        self._session, self._request_id = context.session, context.request_id
        meta = (context.params or {}).get("_meta") or {}
        self.wants_progress = "progressToken" in meta
        self.retries_with_input = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        if self.retries_with_input:
            declared = meta.get(types.CLIENT_CAPABILITIES_META_KEY) or {}
            self.log_level = meta.get(types.LOG_LEVEL_META_KEY)
        else:
            known = context.session.client_capabilities
            declared = known.model_dump(by_alias=True, exclude_none=True) if known else {}
            self.log_level = connection_of(context).state.get("log_level", LEVELS[0])
        self.capabilities = {k: v for k, v in declared.items() if k in RELAYED_CAPABILITIES}

    async def notify(self, method: str, params: Json) -> None:
        try:
            if method == "notifications/progress":
                step = types.ProgressNotificationParams.model_validate(params)
                await self._session.report_progress(step.progress, step.total, step.message)
            elif method in NOTIFICATIONS and self._wants(method, params):
                notification = NOTIFICATIONS[method].model_validate({"params": params})
                await self._session.send_notification(notification, self._request_id)
        except ValidationError:
            pass  # A malformed notice is no reason to fail the call.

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

    def _wants(self, method: str, params: Json) -> bool:
        if method != "notifications/message":
            return not self.retries_with_input
        wanted = LEVELS[LEVELS.index(self.log_level) :] if self.log_level in LEVELS else ()
        return params.get("level") in wanted
