"""An MCP server. Each user has a connection of their own, so no session's state is shared."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import aiohttp
from mcp.shared.exceptions import MCPError
from mcp_types import METHOD_NOT_FOUND

from labrack_gateway.background import Background
from labrack_gateway.principal import Principal
from labrack_gateway.upstreams.base import Client, Json, RawListing, Request, Upstream
from labrack_gateway.upstreams.mcp.channel import Channel, NotTaken
from labrack_gateway.upstreams.mcp.connection import LISTEN, Connection
from labrack_gateway.upstreams.secrets import hide
from labrack_shared.errors import LabrackError, Unavailable

MAX_LISTED = 10_000
MAX_INPUT_ROUNDS = 10
ACKNOWLEDGE_SECONDS = 2
RETRY_SECONDS = 2
FAILURES = (aiohttp.ClientError, LabrackError, MCPError)


@dataclass(frozen=True)
class Dialect:
    """One way in which a server may speak."""

    channel: Callable[[], Channel]
    modern: bool
    patience: float | None = None
    """How long to wait for a greeting that an older server may silently ignore."""


class McpUpstream(Upstream):
    def __init__(
        self,
        name: str,
        dialects: Sequence[Dialect],
        background: Background,
        idle_seconds: float,
        *,
        follows_changes: bool = True,
        ends_when_stuck: bool = False,
    ) -> None:
        self._name, self._dialects = name, dialects
        self._background, self._idle_seconds = background, idle_seconds
        self._follows_changes, self._ends_when_stuck = follows_changes, ends_when_stuck
        self._spoken: Dialect | None = None
        self._connections: dict[str | None, Connection] = {}
        self._opening: defaultdict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._closed = False

    async def discover_all_tools(self, principal: Principal | None) -> RawListing:
        for may_retry in (True, False):
            connection = await self._connect(principal)
            try:
                offer = await self._list_all(connection, principal)
                break
            except NotTaken:
                self._forget(connection)
                if not may_retry:
                    raise
        if self._follows_changes and connection.modern:
            self._follow_lists(connection)
        return offer

    async def call_tool(self, request: Request) -> Json:
        return await self.forward(request)

    async def forward(self, request: Request) -> Json:
        first = request
        for _ in range(MAX_INPUT_ROUNDS):
            result = await self._send(request)
            if result.get("resultType") != "input_required" or request.client.retries_with_input:
                return result
            # A client of the earlier era expects to be asked while its call is open.
            retry: Json = {"inputResponses": {}}
            for key, question in (result.get("inputRequests") or {}).items():
                answer = await request.ask(question["method"], question.get("params") or {})
                retry["inputResponses"][key] = answer
            if "requestState" in result:
                retry["requestState"] = result["requestState"]
            request = replace(first, params=first.params | retry)
        raise Unavailable(f"{self._name} asked for input more than {MAX_INPUT_ROUNDS} times.")

    async def watch(
        self, principal: Principal, uri: str, updated: Callable[[], None]
    ) -> Callable[[], object]:
        started = asyncio.Event()

        async def keep_watching() -> None:
            while not self._closed:
                with suppress(*FAILURES):
                    await self._watch(principal, uri, updated, started)
                started.set()
                await asyncio.sleep(RETRY_SECONDS)

        task = self._background.start(keep_watching())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(started.wait(), ACKNOWLEDGE_SECONDS)
        except asyncio.CancelledError:
            task.cancel()
            raise
        return task.cancel

    def reset(self, principal: Principal | None) -> None:
        if self._ends_when_stuck and (connection := self._connections.get(_user(principal))):
            self._drop(connection)

    def close(self) -> None:
        self._closed = True
        for connection in list(self._connections.values()):
            self._drop(connection)

    async def _send(self, request: Request) -> Json:
        connection = await self._connect(request.principal)
        try:
            return await connection.request(request)
        except NotTaken:
            self._forget(connection)
        return await (await self._connect(request.principal)).request(request)

    async def _list_all(self, connection: Connection, principal: Principal | None) -> RawListing:
        async def pages(capability: str, method: str, key: str) -> list[Json]:
            found: list[Json] = []
            cursor: Json = {}
            while capability in connection.capabilities:
                try:
                    page = await connection.request(Request(method, cursor, principal))
                except MCPError as error:
                    if error.code == METHOD_NOT_FOUND:
                        break
                    raise
                found += [item for item in page.get(key) or () if isinstance(item, dict)]
                following = {"cursor": page.get("nextCursor")}
                if following["cursor"] in (None, "") or following == cursor:
                    break
                if len(found) >= MAX_LISTED:
                    skipped.append(f"{key} after the first {len(found)}")
                    break
                cursor = following
            return found

        async def optional(capability: str, method: str, key: str) -> list[Json]:
            try:
                return await pages(capability, method, key)
            except MCPError as error:
                skipped.append(f"{key}: {hide(error.message, self.secrets):.200}")
                return []

        skipped: list[str] = []
        if connection.modern:
            try:
                await connection.greet()
            except MCPError as error:
                said = hide(error.message, self.secrets)
                raise NotTaken(f"{self._name} answered: {said:.200}") from None
        return RawListing(
            await pages("tools", "tools/list", "tools"),
            await optional("prompts", "prompts/list", "prompts"),
            await optional("resources", "resources/list", "resources"),
            await optional("resources", "resources/templates/list", "resourceTemplates"),
            skipped,
        )

    async def _connect(self, principal: Principal | None) -> Connection:
        user = _user(principal)
        async with self._opening[user]:
            connection = self._connections.get(user)
            if connection is None or connection.channel.closed.is_set():
                connection = self._connections[user] = await self._negotiate(principal)
                if self._closed:
                    self._drop(connection)
                    raise Unavailable(f"{self._name} has been removed.")
                if user:
                    self._drop_when_idle(connection)
            return connection

    async def _negotiate(self, principal: Principal | None) -> Connection:
        """Connect in the dialect that worked last, or else in the first that works now."""
        failures = []
        for dialect in sorted(self._dialects, key=lambda dialect: dialect is not self._spoken):
            channel = dialect.channel()
            connection = Connection(
                channel, self._background, principal, self._changed, modern=dialect.modern
            )
            is_known = dialect is self._spoken
            try:
                async with asyncio.timeout(None if is_known else dialect.patience):
                    await channel.open(principal)
                    if not (is_known and dialect.modern):
                        await connection.greet()
            except BaseException as error:
                connection.close()
                may_be_dialect = isinstance(error, NotTaken | MCPError | TimeoutError) or (
                    isinstance(error, Unavailable) and dialect.modern and not is_known
                )
                if not may_be_dialect:
                    raise
                failures.append(error)
            else:
                self._spoken = dialect
                return connection
        telling = next((error for error in failures if isinstance(error, Unavailable)), None)
        raise Unavailable(telling.message if telling else f"{self._name} refused to connect.")

    def _drop_when_idle(self, connection: Connection) -> None:
        async def wait() -> None:
            while (left := self._idle_seconds - connection.idle_seconds) > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(connection.channel.closed.wait(), left)
                    break
            self._drop(connection)

        self._background.start(wait())

    def _forget(self, connection: Connection) -> None:
        """Drop a connection that the server no longer knows: it may be another server by now."""
        self._spoken = None
        self._drop(connection)

    def _drop(self, connection: Connection) -> None:
        if self._connections.get(user := _user(connection.principal)) is connection:
            del self._connections[user]
        connection.close()

    def _changed(self, principal: Principal | None) -> None:
        if self.on_change:
            self.on_change(principal)

    def _follow_lists(self, connection: Connection) -> None:
        kinds = [
            k for k in ("tools", "prompts", "resources") if connection.offers(k, "listChanged")
        ]

        async def follow() -> None:
            wanted = {"notifications": {f"{kind}ListChanged": True for kind in kinds}}
            began = time.monotonic()
            with suppress(*FAILURES):
                await connection.request(Request(LISTEN, wanted, connection.principal))
            connection.following = None
            if time.monotonic() - began > RETRY_SECONDS:
                self._changed(connection.principal)  # It may be restarting, with other tools.

        if kinds and connection.following is None:
            connection.following = self._background.start(follow())

    async def _watch(
        self, principal: Principal, uri: str, updated: Callable[[], None], started: asyncio.Event
    ) -> None:
        """Watch a resource for as long as one connection lasts."""
        connection = await self._connect(principal)
        watchers = connection.watchers.setdefault(uri, [])
        watchers.append(updated)
        try:
            if connection.modern:
                wanted = {"notifications": {"resourceSubscriptions": [uri]}}
                await connection.request(Request(LISTEN, wanted, principal, Acknowledged(started)))
            else:
                await connection.request(Request("resources/subscribe", {"uri": uri}, principal))
                started.set()
                await connection.channel.closed.wait()
        except NotTaken:
            self._forget(connection)
        except MCPError:
            started.set()
            await connection.channel.closed.wait()  # It will not say otherwise if asked again.
        finally:
            watchers.remove(updated)
            if not watchers:
                del connection.watchers[uri]
                if not connection.modern:
                    connection.unsubscribe(uri)


class Acknowledged(Client):
    """Notes the first notification of a subscription, which says that it is in force."""

    def __init__(self, started: asyncio.Event) -> None:
        self._started = started

    async def notify(self, method: str, params: Json) -> None:
        self._started.set()


def _user(principal: Principal | None) -> str | None:
    return principal.caller.user_id if principal else None
