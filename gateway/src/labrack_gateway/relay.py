"""A call from start to end: the ACL, the session, the limits, the upstream and the audit."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND, SERVER_INFO_META_KEY
from pydantic_core import to_json

from labrack_gateway.access.pacing import Pacing
from labrack_gateway.access.rate_limit import RateLimit
from labrack_gateway.audit.log import Audit, AuditRecord
from labrack_gateway.auth.run_passes import RunPasses
from labrack_gateway.catalog.catalog import Catalog, wait_for_listings
from labrack_gateway.catalog.listing import Item
from labrack_gateway.catalog.search_tools import SEARCH
from labrack_gateway.principal import Principal
from labrack_gateway.settings import GatewaySettings
from labrack_gateway.upstreams.base import PROMPTS, Client, Json, Request
from labrack_gateway.upstreams.replies import too_large
from labrack_gateway.upstreams.secrets import hide_in
from labrack_gateway.upstreams.source import ToolSource
from labrack_shared.errors import Forbidden, LabrackError, NotFound, explain
from labrack_shared.identity import SESSION_META, TEAM_META
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.protocol.code_runs import CALLED_BY_META, PASS_META, RunPass
from labrack_shared.protocol.jobs import is_job_reference
from labrack_shared.protocol.json_limits import PIECE_BYTES, JsonCount

MCP_SESSION_META = "io.labrack/mcp_session_id"
# Not relayed: these keys describe one hop, or labrack's sessions, so the gateway sets its own.
UNRELAYED_META = ("progressToken", "io.modelcontextprotocol/", "io.labrack/")
RELAYED_PARAMS = ("arguments", "inputResponses", "requestState", "argument", "context")


@dataclass(frozen=True)
class ClientRequest:
    """A client's request, with the gateway's names for things."""

    principal: Principal
    params: Mapping[str, Any]
    client: Client = field(default_factory=Client)
    headers: Mapping[str, str] | None = None
    for_built_in: Json = field(default_factory=dict)
    """The gateway's own additions to `_meta`, should the tool be a built-in one."""
    shorten: Callable[[Item, Request, Json], Awaitable[Json]] | None = None
    """For an external tool's result. Built-in tools shorten their own."""

    @property
    def meta(self) -> Json:
        meta = self.params.get("_meta")
        return meta if isinstance(meta, dict) else {}


@dataclass(frozen=True)
class Relay:
    settings: GatewaySettings
    catalog: Catalog
    audit: Audit
    rate_limit: RateLimit
    pacing: Pacing
    runs: RunPasses

    async def call_tool(self, incoming: ClientRequest) -> Json:
        """The tool's result. What the gateway refuses, or cannot deliver, is an error result."""
        tool = None
        try:
            with self.audited(incoming, "tools/call") as record:
                self.rate_limit.charge(record.caller.user_id)
                tool = await self._find_tool(incoming, record)
                record.target = tool.name
                request = self._request(incoming, record, tool.source, {"name": tool.original})
                request.tool, request.header_map = tool.name, tool.header_map
                request.called_by = incoming.for_built_in.get(CALLED_BY_META)
                result = await self._send_call(tool, request)
                if result.get("resultType") == "input_required":
                    record.outcome = "input_required"
                else:
                    result.setdefault("content", [])
                    reply = result.get("structuredContent")
                    if result.get("isError"):
                        record.outcome = _error_code(tool, reply)
                    elif tool.source.origin == "built_in" and is_job_reference(reply):
                        record.job_id = result["structuredContent"]["job_id"]
                    if incoming.shorten and tool.source.origin != "built_in":
                        result = await incoming.shorten(tool, request, result)
                return result
        except MCPError:
            raise
        except Exception as error:  # noqa: BLE001 - this is the edge
            return failure(explain(error), tool)

    async def get_prompt(self, incoming: ClientRequest) -> Json:
        with self.audited(incoming, "prompts/get") as record:
            prompt = await self._find_prompt(incoming.principal, str(incoming.params["name"]))
            record.target = prompt.name
            return await self._forward(incoming, record, prompt.source, {"name": prompt.original})

    async def read_resource(self, incoming: ClientRequest) -> Json:
        with self.audited(incoming, "resources/read") as record:
            uri = str(incoming.params["uri"])
            source, original = await self.catalog.locate(incoming.principal, uri)
            result = await self._forward(incoming, record, source, {"uri": original})
        for content in result.get("contents") or ():
            if isinstance(content, dict) and content.get("uri") == original:
                content["uri"] = uri
        return result

    async def complete(self, incoming: ClientRequest) -> Json:
        reference = incoming.params["ref"]
        with self.audited(incoming, "completion/complete") as record:
            if reference["type"] == "ref/prompt":
                prompt = await self._find_prompt(incoming.principal, reference["name"])
                source, own = prompt.source, {"name": prompt.original}
            else:
                source, original = await self.catalog.locate(incoming.principal, reference["uri"])
                own = {"uri": original}
            try:
                return await self._forward(incoming, record, source, {"ref": reference | own})
            except MCPError as error:
                if error.code != METHOD_NOT_FOUND:
                    raise
                return {"completion": {"values": []}}

    def audited(self, incoming: ClientRequest, action: str) -> AbstractContextManager[AuditRecord]:
        return self.audit.recording(incoming.principal.caller, action, meta=incoming.meta)

    async def _find_prompt(self, principal: Principal, name: str) -> Item:
        if prompt := (await self.catalog.listed_view(principal)).items[PROMPTS].get(name):
            return prompt
        raise MCPError(INVALID_PARAMS, f"Unknown prompt: {name:.100}")

    async def _find_tool(self, incoming: ClientRequest, record: AuditRecord) -> Item:
        catalog, principal, name = self.catalog, incoming.principal, str(incoming.params["name"])
        if tool := catalog.view(principal).tools.get(name):
            return tool
        # The name may be that of a tool which the user is allowed, but which is not listed yet.
        catalog.warm(principal)
        named = (c for c in catalog.caches_for(principal) if name.startswith(c.source.stem))
        candidates = [c for c in named if catalog.acl.permits(principal, c.source.name, name)]
        pending = [cache for cache in candidates if cache.state == "pending"]
        await wait_for_listings(pending, self.settings.discovery.timeout_seconds)
        view = catalog.view(principal)
        if tool := view.tools.get(name):
            return tool
        advice = f"Use a tool from tools/list{f' or {SEARCH}' if view.unlisted else ''}."
        # A server's descriptions and replies name its other tools without their prefix.
        if meant := [tool.name for tool in view.tools.values() if tool.original == name]:
            advice = f"Here it is called {' or '.join(meant[:5])}."
        for cache in candidates:
            if cache.error and cache.state == "authorization_required" and cache.source.stem:
                record.server = cache.source.name
                raise copy(cache.error)  # The cached one would collect every call's traceback.
            advice += cache.why_missing
        if hidden := catalog.unfiltered(principal).tools.get(name):
            record.target, record.server, record.outcome = name, hidden.source.name, "denied"
        raise NotFound(f"Unknown tool {name[:100]!r}.", advice)

    async def _forward(
        self, incoming: ClientRequest, record: AuditRecord, source: ToolSource, own: Json
    ) -> Json:
        self.rate_limit.charge(record.caller.user_id)
        request = self._request(incoming, record, source, own)
        return await self._send(source, request, f"answer {record.action}")

    def _request(
        self, incoming: ClientRequest, record: AuditRecord, source: ToolSource, own: Json
    ) -> Request:
        record.server = source.name
        params = {key: incoming.params[key] for key in RELAYED_PARAMS if key in incoming.params}
        meta = {k: v for k, v in incoming.meta.items() if not k.startswith(UNRELAYED_META)}
        # An external tool may have an argument called `session`, with a meaning of its own.
        is_built_in = source.origin == "built_in"
        arguments = params["arguments"] = dict(params.get("arguments") or {})
        takes_session = is_built_in or own.get("name") in source.upstream.takes_session
        naming_session = arguments if takes_session else None
        principal = incoming.principal.in_session(naming_session, incoming.meta, incoming.headers)
        if record.action not in ("tools/call", "prompts/get"):
            del params["arguments"]
        caller = record.caller = principal.caller
        current_caller.set(caller)
        record.span.continue_in(meta)
        if is_built_in:
            meta |= incoming.for_built_in
        else:
            meta |= {SESSION_META: caller.session_id, MCP_SESSION_META: caller.mcp_session_id}
            if caller.multi_agent_session_id:
                meta[TEAM_META] = caller.multi_agent_session_id
        return Request(record.action, params | own | {"_meta": meta}, principal, incoming.client)

    async def _send_call(self, tool: Item, request: Request) -> Json:
        async def send(run_pass: RunPass | None = None) -> Json:
            if run_pass:
                request.params["_meta"][PASS_META] = vars(run_pass)
            return await self._send(tool.source, request, f"answer {tool.name}")

        assert request.principal
        if tool.runs_code and request.principal.is_code:
            raise Forbidden(
                f"Code cannot start more code, as {tool.name} would.",
                "Call it directly. The session's files carry data from one to the other.",
            )
        if tool.runs_code and tool.source.origin == "built_in":
            return await self.runs.with_pass(request.principal, send)
        return await send()

    async def _send(self, source: ToolSource, request: Request, task: str) -> Json:
        upstream = source.upstream
        send = upstream.call_tool if request.method == "tools/call" else upstream.forward
        secrets = request.secrets = source.secrets_for(request.principal)
        try:
            with source.deadline(request.principal, task, source.timeout) as request.timeout_scope:
                result = await send(request)
        except Exception as error:
            source.on_outcome("call", request.principal, error)
            if isinstance(error, MCPError):
                raise MCPError(**hide_in(error.error.model_dump(), secrets)) from None
            raise
        source.on_outcome("call", request.principal, None)
        if len(encoded := to_json(result)) > self.settings.limits.max_result:
            raise too_large(self.settings.limits.max_result)
        if request.principal and len(encoded) > PIECE_BYTES:
            user_id, count = request.principal.caller.user_id, JsonCount()
            await count.add_slowly(encoded)
            # A result's values are converted about twice as often as a request's.
            await self.pacing.wait(user_id, count.size, 2 * count.values, count.keys)
            result = await asyncio.to_thread(hide_in, result, secrets)
        else:
            result = hide_in(result, secrets)
        if isinstance(meta := result.get("_meta"), dict):
            meta.pop(SERVER_INFO_META_KEY, None)
            if not meta:
                del result["_meta"]
        return result


def failure(error: LabrackError, tool: Item | None = None) -> Json:
    body = error.as_json()
    result: Json = {"content": [{"type": "text", "text": to_json(body).decode()}], "isError": True}
    # Some clients hold even an error's structured content to the tool's output schema.
    if tool is None or "outputSchema" not in tool.definition:
        result["structuredContent"] = body
    return result


def _error_code(tool: Item, body: object) -> str:
    """Only built-in servers are trusted to put nothing of the user's in a code."""
    if tool.source.origin == "built_in" and isinstance(body, dict):
        code = str(body.get("error", {}).get("code"))
        if re.fullmatch("[a-z_]+", code):
            return code
    return "tool_error"
