"""Call labrack's tools from code, and read tables as they do.

    from labrack import read_table, tools, ToolError

    plate = read_table("plate.xlsx", block=2)
    entries = tools.uniprot_get(accessions=["P69905", "P68871"])["entries"]
    tools["a-name-with-dashes"](**{"from": "A1"})
    dir(tools)

A call returns the tool's whole result, after waiting for it if it is a job, or raises ToolError.
"""

from __future__ import annotations

import base64
import importlib
import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, MappingView, Set
from typing import Any

__all__ = ["ToolError", "read_table", "tools"]

# MCP servers take requests of up to 4 MiB.
MAX_ARGUMENT_BYTES = 4_000_000
READ_TABLE, NEXT_LINE = "labrack read_table", "labrack next_line"
TEXT_KINDS = ("text", "big_integer")
TIME_TYPES = {
    "date": "M8[D]",
    "timestamp": "M8[us]",
    "utc_timestamp": "M8[us]",
    "duration": "m8[us]",
}
_reading: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)
"""By process id, since a child would wait for ever for a lock that was held at its fork."""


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


def read_table(path: str | os.PathLike[str], **options: object) -> Any:
    """A session's or lab's file as a pandas DataFrame, with table_query's rows, names and types.

    The options are those of table_preview, such as `sheet`, `block`, `header_row` and `decimal`.
    `attrs["notes"]` says what was skipped or assumed, and so does the call's reply.
    """
    import numpy
    import pandas

    numbers, texts, rows = [numpy.empty(0)], [numpy.empty(0, object)], 0
    whole = os.path.join(os.getcwd(), path)
    if not whole.startswith("/lab/"):  # The server follows links there.
        whole = os.path.realpath(path)
    with _reading[os.getpid()]:  # The server holds one table at a time.
        _call_tool(READ_TABLE, {"path": whole, **options})
        head = _call_tool(NEXT_LINE, {})
        while part := _call_tool(NEXT_LINE, {}):
            rows += part["rows"]
            numbers.append(numpy.frombuffer(base64.b64decode(part["numbers"]), "<f8"))
            codes = numpy.frombuffer(base64.b64decode(part["codes"]), "<i4")
            texts.append(numpy.array([None, *part["texts"]], object)[codes])
    is_text = [kind in TEXT_KINDS for kind in head["kinds"]]
    cells = {
        text: iter(numpy.concatenate(parts).reshape(rows, is_text.count(text)).T)
        for text, parts in ((False, numbers), (True, texts))
    }
    del numbers, texts
    columns = map(_column, head["kinds"], (next(cells[text]) for text in is_text))
    table = pandas.DataFrame(dict(zip(head["columns"], columns)), copy=False)
    table.attrs["notes"] = head["notes"]
    return table


def _column(kind: str, cells: Any) -> Any:
    """numpy's own types where nothing is missing, since more libraries take those."""
    import numpy
    import pandas

    if kind == "text":
        return pandas.Series(cells, dtype=str)
    if kind == "number":
        return cells.copy()
    missing = pandas.isna(cells)
    if kind == "big_integer":
        whole = [None if cell is None else int(cell) for cell in cells]
        if not all(-(2**63) <= cell < 2**63 for cell in whole if cell):
            return pandas.Series(whole, dtype=object)
        return pandas.array(whole, "Int64") if missing.any() else numpy.array(whole, "int64")
    values = numpy.where(missing, 0, cells).astype("bool" if kind == "boolean" else "int64")
    if kind in TIME_TYPES:
        times = pandas.Series(values.view(TIME_TYPES[kind]).astype(f"{TIME_TYPES[kind][:2]}[us]"))
        return (times.dt.tz_localize("UTC") if kind == "utc_timestamp" else times).mask(missing)
    masked = pandas.arrays.BooleanArray if kind == "boolean" else pandas.arrays.IntegerArray
    return masked(values, missing) if missing.any() else values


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
        raise ToolError((tool or "Listing the tools").removeprefix("labrack "), reply["failure"])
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
