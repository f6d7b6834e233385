"""Answers `tool_search` and `tool_call`, and passes every other call to the relay."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import replace

from cachetools import LRUCache, cached
from pydantic_core import to_json

from labrack_gateway.catalog.search_tools import CALL, DEFAULT_HITS, SCHEMAS, SEARCH_TOOLS
from labrack_gateway.catalog.view import CatalogView
from labrack_gateway.principal import Principal
from labrack_gateway.relay import ClientRequest, Relay, failure
from labrack_gateway.upstreams.arguments import ArgumentSchema
from labrack_gateway.upstreams.base import Json, Request
from labrack_portal.tool_search.hits import hits_within
from labrack_portal.tool_search.index import ToolIndex
from labrack_portal.tool_search.long_results import LongResults, reply_of
from labrack_shared.errors import InvalidInput, LimitExceeded, explain
from labrack_shared.formatting import shorten
from labrack_shared.identity import SESSION_ARGUMENT, SESSION_META
from labrack_shared.queues import FairQueue
from labrack_shared.replies import BUDGET, NOTE_BYTES, size_of

INDEXES = 8
"""How many are kept. Users share one, unless a server lists other tools for each."""
SERVER = "gateway"
HIT_KEYS = ("name", "description", "inputSchema")
NOTHING = "No tool that you may use has these words. Try others, or a database's name."
SHORTENED = "Some are shortened. Search for a tool's name to see all of it."
ARGUMENTS = {name: ArgumentSchema(schema) for name, schema in SCHEMAS.items()}


class ToolSearch:
    def __init__(self, relay: Relay, long_results: LongResults) -> None:
        self._relay, self._long_results = relay, long_results
        self._turns = FairQueue(per_user=1)
        # Whoever needs an index that is being made waits for that one alone.
        indexes = LRUCache[bytes, ToolIndex](INDEXES)
        keep = cached(indexes, lambda view: view.all_tools_digest, condition=threading.Condition())
        self._index_of = keep(lambda view: ToolIndex(view.all_tools))

    async def call_tool(self, incoming: ClientRequest) -> Json:
        """The two work whether or not they are listed, so no script depends on a list's length."""
        name, relay = incoming.params["name"], self._relay
        if name not in SEARCH_TOOLS:
            return await relay.call_tool(incoming)
        if name == CALL:
            with suppress(InvalidInput, LimitExceeded):  # Raised again below, for the audit.
                return await relay.call_tool(self._unwrapped(incoming))
        try:
            with relay.audited(incoming, "tools/call") as record:
                record.target, record.server = name, SERVER
                relay.rate_limit.charge(record.caller.user_id)
                arguments = _arguments(incoming)
                user = incoming.principal.in_session(arguments, incoming.meta, incoming.headers)
                record.caller = user.caller
                request = Request(record.action, {"arguments": arguments}, user, tool=name)
                return reply_of(await self._search(user, request))
        except Exception as error:  # noqa: BLE001 - this is the edge
            return failure(explain(error))

    def prepare(self, view: CatalogView) -> None:
        """Start to index the view's tools, so that the first search is as quick as the next."""
        asyncio.get_running_loop().run_in_executor(None, self._index_of, view)

    def _unwrapped(self, incoming: ClientRequest) -> ClientRequest:
        """The call as if it had been made by the tool's own name."""
        given = _arguments(incoming)
        params = {**incoming.params, "name": given["name"], "arguments": given.get("arguments")}
        if session := given.get(SESSION_ARGUMENT):
            params["_meta"] = incoming.meta | {SESSION_META: session}
        if self._takes_files(incoming.principal):
            return replace(incoming, params=params, shorten=self._long_results.shorten)
        return replace(incoming, params=params)

    def _takes_files(self, user: Principal) -> bool:
        """Code wants a result whole, and whoever may read no file could not get the rest."""
        return not user.is_code and self._long_results.may_read_files(user)

    async def _search(self, user: Principal, request: Request) -> Json:
        view = await self._relay.catalog.listed_view(user)
        async with self._turns.turn(user.caller.user_id):
            hits = await asyncio.to_thread(self._hits, view, request.params["arguments"])
        note = shorten(self._outages(user), 400) or ("" if hits else NOTHING)
        reply: Json = {"tools": hits, "note": note} if note else {"tools": hits}
        if user.is_code or size_of(reply) <= BUDGET:
            return reply
        if hits[1:]:
            room = BUDGET - size_of(note := f"{SHORTENED} {note}".strip()) - 50
            return {"tools": await asyncio.to_thread(hits_within, hits, room), "note": note}
        if not self._takes_files(user):
            return reply
        saved = await asyncio.to_thread(self._long_results.save, request, to_json(reply, indent=1))
        short = hits_within(hits, BUDGET - NOTE_BYTES - size_of(note))
        return reply | {"tools": short, "truncated": {"cut": ["tools[0]"], **saved}}

    def _outages(self, user: Principal) -> str:
        """The tools of a server that has never answered cannot be found, which is no "nothing"."""
        catalog = self._relay.catalog
        failed = (cache for cache in catalog.caches_for(user) if cache.state == "failed")
        own = (c for c in failed if catalog.acl.may_reach(user, c.source.name, c.source.stem))
        return "".join(cache.why_missing for cache in own).strip()

    def _hits(self, view: CatalogView, given: Json) -> list[Json]:
        limit = int(given.get("limit", DEFAULT_HITS))
        names = self._index_of(view).search(given["query"], limit, view.tools)
        tools = (view.tools[name].definition for name in names)
        return [{key: tool.get(key) or "" for key in HIT_KEYS} for tool in tools]


def _arguments(incoming: ClientRequest) -> Json:
    arguments = ARGUMENTS[incoming.params["name"]]
    given = dict(incoming.params.get("arguments") or {})
    if isinstance(limit := given.get("limit"), str) and limit.isdecimal() and len(limit) < 9:
        given["limit"] = int(limit)
    try:
        return arguments.parse(given)
    except InvalidInput as error:
        names = ", ".join(arguments.schema["properties"])
        raise InvalidInput(error.message, f"The arguments are: {names}.") from None
