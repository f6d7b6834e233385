"""`labrack tools` and `labrack call`."""

import json
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from mcp import Client, MCPError
from mcp_types import CallToolResult, TextContent, Tool

from labrack_cli.client import DEFAULT_CLIENT, GatewayClient
from labrack_cli.terminal import AsJson, print_table
from labrack_gateway.catalog.search_tools import SEARCH
from labrack_shared.errors import InvalidInput, LabrackError, NotFound, Unavailable
from labrack_shared.protocol.jobs import follow, is_job_reference, result_of, status_by_tool


async def tools(
    name: str | None = None, /, *, as_json: AsJson = False, gateway: GatewayClient = DEFAULT_CLIENT
) -> None:
    """List the tools that you may use, or show one with its arguments.

    Args:
        name: The tool to show.
        as_json: Print the definitions as the gateway gives them.
    """
    async with gateway.mcp() as client:
        found = [await _find(client, name)] if name else (await client.list_tools()).tools
    if as_json:
        dumped = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in found]
        print(json.dumps(dumped, indent=2))
    elif name:
        print(f"{name}: {found[0].description}\n")
        print_table(_argument_rows(found[0]))
    else:
        print_table([(tool.name, (tool.description or "").split("\n")[0]) for tool in found])


async def call(
    tool: str, /, *arguments: str, no_wait: bool = False, gateway: GatewayClient = DEFAULT_CLIENT
) -> None:
    """Call a tool, and print its result as JSON. A failure ends with status 1.

    Args:
        tool: The tool's name.
        arguments: Each as name=value, or all as one JSON object.
        no_wait: If the call becomes a job, print its id at once.
    """
    async with gateway.mcp() as client:
        given = _parse(arguments, await _find(client, tool))
        try:
            result = await client.call_tool(tool, given)
            failed, reply = result.is_error, result.structured_content
            if not failed and not no_wait and is_job_reference(reply):
                status_of = status_by_tool(partial(_structured, client), given)
                reply = result_of(await follow(reply, status_of, _print_progress))
        except LabrackError as error:
            failed, reply = True, error.as_json()
        except MCPError as error:
            raise Unavailable(f"{tool} failed: {error.message}") from None
    print(_text_of(result) if reply is None else json.dumps(reply, indent=2, ensure_ascii=False))
    if failed:
        sys.exit(1)


async def _structured(client: Client, name: str, arguments: dict[str, Any]) -> Any:
    return (await client.call_tool(name, arguments)).structured_content


def _print_progress(status: dict[str, Any]) -> None:
    message = status.get("progress", {}).get("message", "")
    print(f"{status['job_id']} {status['state']} {message}".strip(), file=sys.stderr)


def _text_of(result: CallToolResult) -> str:
    texts = [b.text if isinstance(b, TextContent) else f"[{b.type}]" for b in result.content]
    return "\n".join(texts)


async def _find(client: Client, name: str) -> Tool:
    """Also a tool that a long list leaves to search."""
    found = {tool.name: tool for tool in (await client.list_tools()).tools}
    if name not in found and SEARCH in found:
        hits = (await _structured(client, SEARCH, {"query": name, "limit": 1})).get("tools", ())
        found = {hit["name"]: Tool.model_validate(hit) for hit in hits}
    if name in found:
        return found[name]
    raise NotFound(f"Unknown tool {name!r}.", "`labrack tools` lists those that you may use.")


def _parse(arguments: Sequence[str], tool: Tool) -> dict[str, Any]:
    """A value stays text where the schema says text, so that `id=007` keeps its zeros."""
    given: dict[str, Any] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if argument.lstrip().startswith("{"):
            try:
                given |= json.loads(argument)
            except ValueError as error:
                raise InvalidInput(f"The arguments are not valid JSON: {error}.") from None
        elif not equals:
            raise InvalidInput(f"{argument!r} is not an argument.", "Write it as name=value.")
        elif "string" in _type_of(tool.input_schema.get("properties", {}).get(name, {})):
            given[name] = value
        else:
            try:
                given[name] = json.loads(value)
            except ValueError:
                given[name] = value
    return given


def _type_of(schema: dict[str, Any]) -> str:
    return " or ".join(str(option.get("type", "any")) for option in schema.get("anyOf", [schema]))


def _argument_rows(tool: Tool) -> list[tuple[str, str, str]]:
    required = tool.input_schema.get("required", ())
    rows = []
    for name, schema in tool.input_schema.get("properties", {}).items():
        kind = " | ".join(map(str, schema.get("enum", ()))) or _type_of(schema)
        note = "Required. " if name in required else ""
        rows.append((name, kind, note + schema.get("description", "")))
    return rows
