"""Call labrack's tools from code.

    from labrack import tools, ToolError

    entries = tools.uniprot_get(accessions=["P69905", "P68871"])["entries"]
    tools["a-name-with-dashes"](**{"from": "A1"})
    dir(tools)

A call returns the tool's whole result, after waiting for it if it is a job, or raises ToolError.
"""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Callable, Iterator, MappingView, Set
from typing import Any

__all__ = ["ToolError", "tools"]

# MCP servers take requests of up to 4 MiB.
MAX_ARGUMENT_BYTES = 4_000_000


class ToolError(Exception):
    """A tool's failure: `code`, `message`, `next_step`, and `details` for its other keys."""

    def __init__(self, tool: str, failure: dict[str, Any]) -> None:
        super().__init__(tool, failure)
        self.tool, self.details = tool, dict(failure)
        error = self.details.pop("error")
        self.code, self.message = error["code"], error["message"]
        self.next_step = error["next_step"]

    def __str__(self) -> str:
        job = f" in {self.details['job_id']}" if "job_id" in self.details else ""
        return f"{self.tool} failed{job} ({self.code}): {self.message} {self.next_step}".strip()


class Tools:
    """Each tool that you may call, as a function that takes its arguments by name."""

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if not isinstance(name, str):
            raise TypeError("A tool's name is text. dir(tools) lists the names.")

        def call(*unnamed: object, **arguments: object) -> Any:
            if unnamed:
                raise TypeError(f"Give the arguments of {name} by name.")
            return _call_tool(name, arguments)

        call.__name__ = call.__qualname__ = name
        return call

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):  # Libraries probe objects for such names.
            raise AttributeError(name)
        return self[name]

    def __dir__(self) -> list[str]:
        return list(_call_tool(None, {}))

    def __repr__(self) -> str:
        return "<labrack's tools: dir(tools) lists them>"


def _call_tool(tool: str | None, arguments: dict[str, object]) -> Any:
    try:
        request = json.dumps(
            {"tool": tool, "arguments": arguments}, default=_to_json_value, allow_nan=False
        )
    except ValueError as error:
        raise ValueError(f"The arguments of {tool} hold NaN, infinity or a cycle.") from error
    if len(request) > MAX_ARGUMENT_BYTES:
        raise ValueError(f"The arguments of {tool} are over 4 MB. Put the data in a file.")
    reply = importlib.import_module("labrack_channel").channel.call_tool(request)
    if "failure" in reply:
        raise ToolError(tool or "Listing the tools", reply["failure"])
    return reply["result"]


def _to_json_value(value: Any) -> object:
    """Convert the common types that `json` does not know."""
    if hasattr(value, "tolist"):  # numpy's arrays and numbers; pandas' columns and indexes.
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (Set, MappingView, Iterator, range)):
        return list(value)  # type: ignore[arg-type]
    if type(value).__module__ == "Bio.Seq":
        return str(value)
    raise TypeError(f"A tool cannot take a {type(value).__name__}. Give a list, or a file's path.")


tools = Tools()
