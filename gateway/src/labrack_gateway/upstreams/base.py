"""The interface of every kind of upstream. Messages stay the JSON that MCP puts on the wire."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import anyio
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_REQUEST, METHOD_NOT_FOUND

from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.secrets import hide_in
from labrack_shared.errors import Forbidden, LabrackError, Unavailable

Json = dict[str, Any]

ANSWER_SECONDS = 600
"""How long a person has to answer an upstream's question."""


class AuthorizationRequired(LabrackError):
    """The user has to connect their own account at an upstream."""

    code, status = "authorization_required", 403


class CredentialsRefused(Forbidden):
    """The upstream refused the key or the token that it was sent."""


class Outage(Unavailable):
    """The upstream itself fails. The first sentence is shown to others, so it quotes nothing."""


class Unreachable(Outage):
    """It takes no connection, or its program does not start."""


class Client:
    """The MCP client that made a request. This base class serves for the gateway's own requests."""

    capabilities: Mapping[str, Any] = {}
    log_level: str | None = None
    wants_progress = False
    retries_with_input = False
    """Whether it takes an `input_required` result, as clients of 2026-07-28 do."""

    async def notify(self, method: str, params: Json) -> None:
        pass

    async def ask(self, method: str, params: Json) -> Json:
        raise MCPError(INVALID_REQUEST, f"The client cannot answer {method}.")


@dataclass
class Request:
    method: str
    params: Json
    """With the upstream's own names for tools, prompts and resources."""
    principal: Principal | None
    """None when the gateway asks on behalf of everybody."""
    client: Client = field(default_factory=Client)
    header_map: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    """Which arguments a tool wants repeated as `Mcp-Param-*` headers."""
    tool: str = ""
    """The name under which the client called it."""
    called_by: str | None = None
    """For a call from sandboxed code: the id of that code's step."""
    timeout_scope: anyio.CancelScope | None = None
    secrets: Sequence[str] = ()
    """Keys and tokens that the upstream is sent, and that the client must not see."""

    async def notify(self, method: str, params: Json) -> None:
        await self.client.notify(method, hide_in(params, self.secrets))

    async def ask(self, method: str, params: Json) -> Json:
        """Put an upstream's question to the client. The wait is not counted toward the time-out."""
        scope, asked = self.timeout_scope or anyio.CancelScope(), anyio.current_time()
        scope.deadline += ANSWER_SECONDS
        try:
            return await self.client.ask(method, hide_in(params, self.secrets))
        finally:
            scope.deadline -= ANSWER_SECONDS - (anyio.current_time() - asked)


@dataclass(frozen=True)
class ItemKind:
    method: str
    key: str
    """Where a result of `method` has the items."""
    identifier: str


TOOLS = ItemKind("tools/list", "tools", "name")
PROMPTS = ItemKind("prompts/list", "prompts", "name")
RESOURCES = ItemKind("resources/list", "resources", "uri")
TEMPLATES = ItemKind("resources/templates/list", "resourceTemplates", "uriTemplate")
ITEM_KINDS = (TOOLS, PROMPTS, RESOURCES, TEMPLATES)


@dataclass
class RawListing:
    """All that an upstream lists, by its own names."""

    definitions: dict[ItemKind, list[Json]]
    skipped: list[str] = field(default_factory=list)
    """What had to be left out, and why."""


class Upstream(ABC):
    """Only MCP servers have more than tools, or keep anything open between calls."""

    secrets: Sequence[str] = ()
    """Its API keys, which are hidden in everything that it sends back."""
    tokens_of: Callable[[Principal | None], list[str]] = staticmethod(lambda principal: [])
    """A user's own tokens, which are hidden in whatever others may come to read."""
    takes_session: Container[str] = ()
    """Its tools whose `session` argument is labrack's."""
    on_change: Callable[[Principal | None], None] = staticmethod(lambda principal: None)
    """Called when the upstream announces that its listing has changed."""

    @abstractmethod
    async def discover_all_tools(self, principal: Principal | None) -> RawListing: ...

    async def call_tool(self, request: Request) -> Json:
        return await self.forward(request)

    async def forward(self, request: Request) -> Json:
        """Any MCP request, such as one for a prompt, a resource or a completion."""
        raise MCPError(METHOD_NOT_FOUND, "Method not found", request.method)

    async def watch(
        self, principal: Principal, uri: str, updated: Callable[[], None]
    ) -> Callable[[], object]:
        """Report a resource's updates until the returned function is called."""
        return lambda: None

    def reset(self, principal: Principal | None) -> None:  # noqa: B027 - optional
        """End whatever may be stuck after a request of this user's has timed out."""

    def close(self) -> None:  # noqa: B027 - optional
        """End the connections and processes that are kept between calls."""
