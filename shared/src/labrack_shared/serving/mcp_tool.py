"""The MCP edge of a tool: who is calling on the way in, and the reply on the way out."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any

from fastmcp import Context
from fastmcp.server.dependencies import get_context
from fastmcp.tools.base import Tool, ToolResult
from mcp_types import CallToolResult, ToolAnnotations
from mcp_types import Tool as ListedTool
from pydantic import Field, InstanceOf

from labrack_shared.call import Call
from labrack_shared.errors import Cancelled, NotFound, explain
from labrack_shared.formatting import to_json_value
from labrack_shared.identity import DEFAULT_SESSION
from labrack_shared.monitoring.logs import current_caller
from labrack_shared.protocol import code_runs
from labrack_shared.protocol.assertions import Assertion
from labrack_shared.replies import (
    BUDGET,
    as_text,
    fit,
    fits,
    head_of,
    require_deliverable,
    whole_limit,
)
from labrack_shared.serving.dispatch import Answer, Dispatch
from labrack_shared.serving.near_misses import with_lab_path, with_near_miss
from labrack_shared.serving.runtime import Runtime
from labrack_shared.serving.schema import Signature
from labrack_shared.tools import ToolDefinition
from labrack_shared.workspace.lab_audience import NOT_FOR_MEMBERS, LabAudience
from labrack_shared.workspace.workspace import Workspace
from labrack_shared.workspace.workspaces import OpenMode

Identify = Callable[[Context, dict[str, Any]], Assertion]
"""Says who makes a request. It may take the `session` argument out of the arguments."""
Report = Callable[[float, float | None, str], Coroutine[Any, Any, None]]
"""Tells the client how much is done, of what total, with a message."""


def asserted_by_gateway(context: Context, arguments: dict[str, Any]) -> Assertion:
    assert context.request_context and context.request_context.request
    assertion: Assertion = context.request_context.request.state.assertion
    return assertion


class ToolEdge:
    """One tool's way in and out."""

    def __init__(self, definition: ToolDefinition, signature: Signature, runtime: Runtime) -> None:
        self.name, self._definition, self._signature = definition.name, definition, signature
        self._runtime = runtime

    async def answer(
        self,
        arguments: dict[str, Any],
        meta: dict[str, Any],
        identify: Callable[[dict[str, Any]], Assertion],
        report: Report,
    ) -> dict[str, Any]:
        """The result, as MCP 2026-07-28 sends it."""
        runtime, arguments = self._runtime, dict(arguments)
        call = asker = None  # `asker` stays set if they name a session that is not there.
        span = runtime.tracer.begin(meta)
        limit = runtime.settings.limits.max_result if code_runs.WHOLE_META in meta else None
        whole_limit.set(limit)
        try:
            assertion = identify(arguments)
            current_caller.set(assertion.caller)
            given = self._signature.parse(arguments)
            asker = None if assertion.token.one_session else assertion.caller
            need: OpenMode = "read" if code_runs.LOOK_ONLY_META in meta else "work"
            workspace = self._open(assertion, need, given)
            asker = asker if workspace.is_new else None
            workspace.require(self._definition.role)
            caller, public_url = workspace.caller, assertion.public_url
            call = Call(self.name, caller, workspace, runtime.settings, public_url)
            call.token, call.is_for_page = assertion.token, need == "read"
            call.step.called_by = meta.get(code_runs.CALLED_BY_META)
            if run_pass := meta.get(code_runs.PASS_META):
                call.run_pass = code_runs.RunPass(**run_pass)
            call.on_progress = _progress_sender(report)
            for name, kind in self._signature.injected.items():
                given[name] = runtime.resolve(kind, call)
            answer = await Dispatch(runtime, self._definition, call, given).answer()
            if limit:
                require_deliverable(answer.data, limit)
        except Exception as error:  # noqa: BLE001 - this is the edge
            answer = Answer(to_json_value(explain(error).as_json()), failed=True)
        except asyncio.CancelledError:
            span.end("tools/call", self.name, current_caller.get(), Cancelled.code)
            raise
        data = answer.data
        if call and answer.failed:
            data = with_lab_path(call.workspace.lab, data)
        if asker and asker.session_id != DEFAULT_SESSION:
            data = await asyncio.to_thread(with_near_miss, runtime.workspaces, asker, data)
        outcome = data["error"]["code"] if answer.failed else "ok"
        span.end("tools/call", self.name, current_caller.get(), outcome)
        if limit:  # A program reads no text and sees no images.
            return _result([], data, answer.failed)
        if not fits(data, BUDGET):
            data = await asyncio.to_thread(_fit, data, self.name, call)
        images = [
            {"type": "image", "data": i["data"], "mimeType": i["mime_type"]} for i in answer.images
        ]
        text = {"type": "text", "text": as_text(data)}
        return _result([text, *images], data, answer.failed)

    def _open(self, assertion: Assertion, need: OpenMode, arguments: dict[str, Any]) -> Workspace:
        opening = partial(self._runtime.workspaces.open, tool=self.name, arguments=arguments)
        try:
            return opening(assertion.caller, need)
        except NotFound:
            if self._definition.needs_session or assertion.token.one_session:
                raise
            return opening(replace(assertion.caller, session_id=DEFAULT_SESSION), need)


class McpTool(Tool):
    edge: InstanceOf[ToolEdge] = Field(exclude=True)
    identify: Identify = Field(exclude=True)

    @classmethod
    def of(
        cls, definition: ToolDefinition, signature: Signature, runtime: Runtime, identify: Identify
    ) -> "McpTool":
        more = f" {definition.describe(runtime.settings)}" if definition.describe else ""
        return cls(
            edge=ToolEdge(definition, signature, runtime),
            identify=identify,
            name=definition.name,
            description=signature.description + more,
            parameters=signature.schema,
            meta={code_runs.RUNS_CODE_META: True} if definition.runs_code else None,
            annotations=ToolAnnotations(
                read_only_hint=definition.read_only,
                destructive_hint=definition.destructive,
                open_world_hint=definition.open_world,
            ),
        )

    def to_mcp_tool(self, **overrides: Any) -> ListedTool:
        """Without the title and the tags that fastmcp makes up, which only lengthen the list."""
        return super().to_mcp_tool(**overrides | {"title": None, "_meta": self.meta})

    async def run(self, arguments: dict[str, Any]) -> ToolResult:
        context = get_context()
        meta = (context.request_context and context.request_context.meta) or {}
        identify = partial(self.identify, context)
        sent = await self.edge.answer(arguments, meta, identify, context.report_progress)
        # Not by the constructor, which would convert all of the data to JSON values again.
        return ToolResult.model_construct(
            content=CallToolResult.model_validate(sent).content,
            structured_content=sent["structuredContent"],
            is_error=sent["isError"],
        )


def _result(content: list[Any], data: dict[str, Any], failed: bool) -> dict[str, Any]:
    result = {"content": content, "structuredContent": data, "isError": failed}
    return result | {"resultType": "complete"}


def _fit(data: dict[str, Any], tool: str, call: Call | None) -> dict[str, Any]:
    """The file with the whole result is one more output of the call's step."""
    if call is None:
        return fit(data, tool, None)
    audience = LabAudience(call.workspace, call.settings)
    if audience.others and not audience.may_read(audience.paths_in(as_text(data))):
        call.unsaved_because = call.unsaved_because or NOT_FOR_MEMBERS
    if call.unsaved_because:
        short = fit(data, tool, None)
        short["truncated"]["not_saved"] = head_of(call.unsaved_because, 250)
        return short
    short = fit(data, tool, call.files)
    call.step.finish(data)
    return short


def _progress_sender(report: Report) -> Callable[[dict[str, Any]], None]:
    loop = asyncio.get_running_loop()
    sent = 0.0

    def send(progress: dict[str, Any]) -> None:
        nonlocal sent
        # The protocol wants a number that rises, also from work that has only a message.
        done = progress.get("done", sent + 1)
        if done > sent or not sent:
            sent = done
            sending = report(done, progress.get("total"), progress["message"])
            asyncio.run_coroutine_threadsafe(sending, loop)

    return send
