"""What code in the sandbox can use."""

import asyncio
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from labrack_shared import Call, Rows, Toolset, Unavailable, without_empty
from labrack_shared.boxes import inventory, stack

mcp = Toolset()

Package = dict[str, Any]
MAIN = {*stack.LIBRARIES, *stack.PROGRAMS, "python", "R", "ggplot2"}


@mcp.tool(read_only=True)
async def package_list(call: Call, query: str = "") -> dict[str, Any]:
    """List the Python and R libraries and the programs that code in this session can use.

    Args:
        query: Part of a name, or * for all. Unset: the main ones, and those installed here.
    """
    every = [*await asyncio.to_thread(list, _of_session(call)), *await _of_sandbox(call)]
    # The first of a name is the one that code gets.
    unique = list({(row["kind"], row["name"]): row for row in reversed(every)}.values())
    if wanted := _plain(query.strip().rpartition(":")[2]):
        found = [row for row in unique if wanted == "*" or _matches(wanted, row["name"])]
    else:
        named = (row for row in unique if "requested" in row or row["name"] in MAIN)
        found = [row for row in named if "version" in row]
    found.sort(key=lambda row: (_plain(row["name"]) != wanted, row["kind"], row["name"].lower()))
    advice = {"note": "There are more: give a longer query."}
    return {"packages": Rows(found, when_cut=lambda _: advice), "total": len(found)}


async def _of_sandbox(call: Call) -> list[Package]:
    python = await inventory.python(call.settings)
    versions = {name: package.version for name, package in python.packages.items()}
    found = [*_rows("python", {"python": python.version, **versions})]
    if not call.workspace.viewed.environment.read().r_build:
        with suppress(Unavailable):  # This sandbox has no R.
            found += _rows("r", await inventory.r_packages(call.settings))
    return [*found, *_rows("program", await inventory.programs(call.settings))]


def _of_session(call: Call) -> Iterator[Package]:
    store = call.workspace.viewed.environment
    environment = store.read()
    if pypi := environment.pypi:
        yield from _rows("python", pypi.chosen, pypi.requested)
    if conda := environment.conda:
        yield from _rows("conda", conda.versions, conda.requested)
    for folder in environment.program_folders:
        with suppress(OSError):
            names = (name for name in os.listdir(store.layers / folder) if name[0] != ".")
            yield from _rows("program", dict.fromkeys(names))


def _rows(
    kind: str, versions: Mapping[str, str | None], requested: Mapping[str, str] | None = None
) -> Iterator[Package]:
    for name, version in versions.items():
        asked = (requested or {}).get(name)
        yield without_empty({"name": name, "version": version, "kind": kind, "requested": asked})


def _matches(wanted: str, name: str) -> bool:
    return wanted in _plain(name) or wanted == stack.LIBRARIES.get(name, "").lower()


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
