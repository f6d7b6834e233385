"""An MCP server. Each user has a connection of their own, so no session's state is shared."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from mcp.shared.exceptions import MCPError
from mcp_types import METHOD_NOT_FOUND

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import ITEM_KINDS, Json, RawListing, Request, Upstream
from labrack_gateway.upstreams.mcp.connection import FAILURES, RETRY_SECONDS, McpConnection
from labrack_gateway.upstreams.mcp.transport import McpTransport, NotRun
from labrack_gateway.upstreams.secrets import hide
from labrack_shared.errors import Unavailable

MAX_LISTED = 10_000
MAX_INPUT_ROUNDS = 10
ACKNOWLEDGE_SECONDS = 2

T = TypeVar("T")


@dataclass(frozen=True)
class Variant:
    """A transport and a revision that a server may speak: 2026-07-28 if `modern`, else earlier."""

    transport: Callable[[], McpTransport]
    modern: bool
    probe_seconds: float | None = None
    """How long to wait for a handshake that an older server may silently ignore."""


@dataclass
class McpUpstream(Upstream):
    name: str
    variants: Sequence[Variant]
    background: Background
    idle_seconds: float
    follows_changes: bool = True

    def __post_init__(self) -> None:
        self._last_variant: Variant | None = None
        self._connections: dict[str | None, McpConnection] = {}
        self._opening: defaultdict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._closed = False

    async def discover_all_tools(self, principal: Principal | None) -> RawListing:
        return await self._with_connection(principal, partial(self._list_all, principal))

    async def forward(self, request: Request) -> Json:
        first = request
        for _ in range(MAX_INPUT_ROUNDS):
            send = partial(McpConnection.request, request=request)
            result = await self._with_connection(request.principal, send)
            if result.get("resultType") != "input_required" or request.client.retries_with_input:
                return result
            # A client of a revision before 2026-07-28 expects to be asked while its call is open.
            retry: Json = {"inputResponses": {}}
            for key, question in (result.get("inputRequests") or {}).items():
                answer = await request.ask(question["method"], question.get("params") or {})
                retry["inputResponses"][key] = answer
            if "requestState" in result:
                retry["requestState"] = result["requestState"]
            request = replace(first, params=first.params | retry)
        raise Unavailable(f"{self.name} asked for input more than {MAX_INPUT_ROUNDS} times.")

    async def watch(
        self, principal: Principal, uri: str, updated: Callable[[], None]
    ) -> Callable[[], object]:
        started = asyncio.Event()

        async def keep_watching() -> None:
            while not self._closed:
                with suppress(*FAILURES):
                    await self._with_connection(
                        principal,
                        lambda connection: connection.watch(principal, uri, updated, started),
                    )
                started.set()
                await asyncio.sleep(RETRY_SECONDS)

        task = self.background.start(keep_watching())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(started.wait(), ACKNOWLEDGE_SECONDS)
        except asyncio.CancelledError:
            task.cancel()
            raise
        return task.cancel

    def reset(self, principal: Principal | None) -> None:
        connection = self._connections.get(_user_id(principal))
        if connection and connection.transport.closes_on_timeout:
            self._drop(connection)

    def close(self) -> None:
        self._closed = True
        for connection in list(self._connections.values()):
            self._drop(connection)

    async def _with_connection(
        self, principal: Principal | None, work: Callable[[McpConnection], Awaitable[T]]
    ) -> T:
        """Do `work` on the user's connection and, if it is not run there, on a new one."""
        connection = await self._connect(principal)
        try:
            return await work(connection)
        except NotRun:
            self._last_variant = None  # Another server may have taken over the address.
            self._drop(connection)
        return await work(await self._connect(principal))

    async def _list_all(self, principal: Principal | None, connection: McpConnection) -> RawListing:
        async def pages(method: str, key: str) -> list[Json]:
            found: list[Json] = []
            cursor: Json = {}
            while method.partition("/")[0] in connection.capabilities:
                try:
                    page = await connection.request(Request(method, cursor, principal))
                except MCPError as error:
                    if error.code == METHOD_NOT_FOUND:
                        break
                    if key == "tools":
                        raise
                    skipped.append(f"{key}: {hide(error.message, self.secrets):.200}")
                    return []
                found += [item for item in page.get(key) or () if isinstance(item, dict)]
                following = {"cursor": page.get("nextCursor")}
                if following["cursor"] in (None, "") or following == cursor:
                    break
                if len(found) >= MAX_LISTED:
                    skipped.append(f"{key} after the first {len(found)}")
                    break
                cursor = following
            return found

        skipped: list[str] = []
        if connection.modern:
            try:
                await connection.handshake()
            except MCPError as error:
                said = hide(error.message, self.secrets)
                raise NotRun(f"{self.name} refused to connect. It said: {said:.200}") from None
        definitions = {kind: await pages(kind.method, kind.key) for kind in ITEM_KINDS}
        if self.follows_changes and connection.modern:
            connection.follow_lists()
        return RawListing(definitions, skipped)

    async def _connect(self, principal: Principal | None) -> McpConnection:
        user_id = _user_id(principal)
        async with self._opening[user_id]:
            connection = self._connections.get(user_id)
            if connection is None or connection.transport.closed.is_set():
                connection = self._connections[user_id] = await self._negotiate(principal)
                if self._closed:
                    self._drop(connection)
                    raise Unavailable(f"{self.name} has been removed.")
                if user_id:
                    self.background.start(self._drop_when_idle(connection))
            return connection

    async def _negotiate(self, principal: Principal | None) -> McpConnection:
        """Connect with the variant that worked last, or else with the first that works now."""
        failures = []
        for variant in sorted(self.variants, key=lambda other: other is not self._last_variant):
            transport, is_known = variant.transport(), variant is self._last_variant
            connection = McpConnection(transport, principal, self.on_change, variant.modern)
            try:
                async with asyncio.timeout(None if is_known else variant.probe_seconds):
                    await transport.open(principal)
                    if not (is_known and variant.modern):
                        await connection.handshake()
            except BaseException as error:
                connection.close()
                # An older server may fail in any way at a handshake that it does not know.
                mismatch = Unavailable if variant.modern and not is_known else NotRun
                if not isinstance(error, (mismatch, MCPError, TimeoutError)):
                    raise
                failures.append(error)
            else:
                self._last_variant = variant
                return connection
        reasons = (error for error in failures if isinstance(error, Unavailable))
        raise next(reasons, Unavailable(f"{self.name} refused to connect."))

    async def _drop_when_idle(self, connection: McpConnection) -> None:
        while (left := self.idle_seconds - connection.idle_seconds) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(connection.transport.closed.wait(), left)
                break
        self._drop(connection)

    def _drop(self, connection: McpConnection) -> None:
        if self._connections.get(user_id := _user_id(connection.principal)) is connection:
            del self._connections[user_id]
        connection.close()


def _user_id(principal: Principal | None) -> str | None:
    return principal.caller.user_id if principal else None
