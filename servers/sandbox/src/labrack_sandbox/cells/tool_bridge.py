"""The tool calls of one run of code: from the sandbox's channel to the gateway, and back."""

import asyncio
import json
import logging
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Any
from urllib.parse import quote

import httpx2

from labrack_sandbox.cells.table_reads import TableReads
from labrack_shared import (
    Call,
    Cancelled,
    Forbidden,
    Job,
    LabrackError,
    NotFound,
    ToolCallLog,
    Unavailable,
)
from labrack_shared.boxes.launch import CodeLanguage
from labrack_shared.boxes.messages import ToolRequest
from labrack_shared.errors import explain
from labrack_shared.protocol.code_runs import NEXT_LINE, READ_TABLE
from labrack_shared.protocol.jobs import Json, follow, is_job_reference, result_of
from labrack_shared.replies import require_deliverable

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10
CHECK_SECONDS = 1
QUICK_CALL_SECONDS = 1


class GatewayHttp:
    """The HTTP client takes time and memory to make, so it is made at the first tool call."""

    @cached_property
    def http(self) -> httpx2.AsyncClient:
        # The gateway limits a call's time, and the sandbox how many calls there are at once.
        return httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None),
            trust_env=False,
        )

    async def aclose(self) -> None:
        if "http" in vars(self):
            await self.http.aclose()


class ToolBridge:
    def __init__(
        self, gateway: GatewayHttp, call: Call, language: CodeLanguage, tables: TableReads
    ) -> None:
        self._gateway, self._call, self._language, self._tables = gateway, call, language, tables
        self._lists: dict[str, Json] = {}
        self._external: set[str | None] = set()

    async def handle(self, request: ToolRequest) -> Json:
        """A dict with a `result` or a `failure`. Cancelling this stops the tool."""
        started = time.time()
        reply = await self._reply_to(request)
        if request.tool != NEXT_LINE:
            calls = ToolCallLog(self._call.session, self._call.step.id)
            made = (request.tool, request.arguments, reply, started)
            await asyncio.to_thread(calls.append, *made, request.tool in self._external)
        return reply

    async def _reply_to(self, request: ToolRequest) -> Json:
        try:
            if request.tool is None:
                return {"result": sorted(await self._tools())}
            if request.tool == READ_TABLE:
                return {"result": await self._read_table(request.arguments)}
            if request.tool == NEXT_LINE:
                return {"result": await self._tables.next_line()}
            return await self._call_tool(request.tool, request.arguments)
        except Exception as error:  # noqa: BLE001 - this is the edge
            return {"failure": explain(error).as_json()}

    async def _read_table(self, arguments: Json) -> Json:
        # Without a gateway there are no access rules.
        if self._call.run_pass and "table_query" not in await self._tools():
            raise Forbidden(
                "read_table needs the tool table_query, which you have not been given.",
                "Ask the administrator for it, or read the file with pandas or read.csv.",
            )
        return await self._tables.read(arguments)

    async def _call_tool(self, tool: str, arguments: Json) -> Json:
        if self._language == "r":
            arguments = await self._fitted(tool, arguments)
        body = {"name": tool, "arguments": arguments, "step": self._call.step.id}
        self._external.add(tool)  # Until it is known not to be: an error is a reply too.
        with ExitStack() as until_answered:
            # The tool may be queued for the very place that this code holds.
            idle = partial(until_answered.enter_context, self._call.idle(tool))
            timer = asyncio.get_running_loop().call_later(QUICK_CALL_SECONDS, idle)
            until_answered.callback(timer.cancel)
            reply = await self._request("POST", "/call", json.dumps(body))
        if reply.get("builtIn"):
            self._external.discard(tool)
        value = _value_of(reply)
        if reply.get("isError"):
            return {"failure": _failure_of(value)}
        if job := self._job_of(value):
            value = result_of(await self._follow(tool, job))
            require_deliverable(value, self._call.settings.limits.max_result)
        return {"result": value}

    def _job_of(self, value: Any) -> Job | None:
        # An external tool may return a job_id of its own, which is then just its result.
        with suppress(NotFound):
            if is_job_reference(value):
                return self._call.session.jobs.find(value["job_id"])
        return None

    async def _follow(self, tool: str, job: Job) -> Json:
        """Reads the job directly, as a cancelled run's pass no longer lets it call `job_cancel`."""

        async def status_of(job_id: str) -> Json:
            await job.wait(CHECK_SECONDS)
            if not job.exists:
                raise Cancelled("The job's session was deleted.")
            return job.status()

        try:
            with self._call.waiting(f"{tool}, which is {job.id}"):
                return await follow(job.reference(), status_of)
        finally:
            with suppress(FileNotFoundError):
                if not job.finished:
                    job.request_cancel()

    async def _fitted(self, tool: str, arguments: Json) -> Json:
        fitted: Json = _fit_to_schema(arguments, (await self._tools(tool)).get(tool))
        match tool, fitted:
            case "tool_call", {"name": str(name), "arguments": dict(inner)}:
                fitted["arguments"] = await self._fitted(name, inner)
        return fitted

    async def _tools(self, described: str = "") -> Json:
        """Every tool's name, and for the `described` one its schema."""
        if described not in self._lists:
            route = f"/tools?name={quote(described, errors='replace')}"
            self._lists[described] = await self._request("GET", route)
        return self._lists[described]

    async def _request(self, method: str, route: str, body: str | None = None) -> Json:
        if (run := self._call.run_pass) is None:
            raise Unavailable(
                "Calling tools from code needs the gateway, and this server runs alone.",
                "Start labrack with `labrack up` or `labrack stdio`.",
            )
        url, headers = run.url + route, {"authorization": f"Bearer {run.secret}"}
        try:
            response = await self._gateway.http.request(method, url, content=body, headers=headers)
            reply: Json = response.json()
        except (httpx2.HTTPError, ValueError) as error:
            log.error("The gateway does not answer at %s: %r", run.url, error)
            raise Unavailable(
                "The sandbox server got no answer from the gateway.",
                "Try again. If this persists, the administrator must check the setting inner_url.",
            ) from None
        if response.is_error:
            raise LabrackError.from_json(reply)
        return reply


def _value_of(reply: Json) -> Any:
    """Structured content; or else text, decoded if it is JSON; or else the blocks as they are."""
    if (structured := reply.get("structuredContent")) is not None:
        return structured
    blocks = reply["content"]
    if any(block.get("type") != "text" for block in blocks):
        return blocks
    text = "\n".join(block["text"] for block in blocks)
    with suppress(ValueError):
        if isinstance(decoded := json.loads(text), dict | list):
            return decoded
    return text


def _failure_of(value: Any) -> Json:
    match value:
        case {"error": {"code": str(), "message": str(), "next_step": str()}}:
            return dict(value)
    message = value if isinstance(value, str) else json.dumps(value)
    return {"error": {"code": "tool_error", "message": message, "next_step": ""}}


def _fit_to_schema(value: Any, schema: object) -> Any:
    """R cannot tell one value from a vector of one, nor `[]` from `{}`. A tool's schema can."""
    if not isinstance(schema, Mapping) or value is None:
        return value
    options = [o for o in schema.get("anyOf", [schema]) if o != {"type": "null"}]
    if len(options) != 1 or not isinstance(declared := options[0], Mapping):
        return value
    if declared.get("type") in ("array", ["array", "null"]):
        items = value if isinstance(value, list) else [value]
        return [_fit_to_schema(item, declared.get("items")) for item in items]
    if declared.get("type") == "object" and (isinstance(value, dict) or value == []):
        inner = declared.get("properties", {})
        return {key: _fit_to_schema(item, inner.get(key)) for key, item in dict(value).items()}
    return value
