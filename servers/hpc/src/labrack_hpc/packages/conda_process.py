"""py-rattler, in a process that ends with the install, since it holds a channel's whole index.

It reads a request as JSON, and prints the packages of the solution or an `error`.
"""

import asyncio
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rattler import (
    BuildString,
    Gateway,
    GenericVirtualPackage,
    PackageName,
    RepoDataRecord,
    Subdir,
    Version,
    VersionSpec,
    install,
    solve,
)
from rattler.exceptions import SolverError

R_PACKAGES = ("r-jsonlite", "r-ggplot2")
"""What `run_r` needs and promises, for when conda's R takes the place of the sandbox's."""


class ChannelUnread(Exception):
    """The channel that might have had a package."""


class Solver:
    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._gateway = Gateway(cache_dir=Path(request["cache"], "repodata"))
        self._subdirs = [Subdir(request["subdir"]), Subdir("noarch")]
        self._system = [
            GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
            for name, version in request["system"].items()
        ]

    async def solution(self) -> list[RepoDataRecord]:
        """With the sandbox's version of Python if it can be, so that cells can import from it."""
        try:
            return await self._from_fewest_channels([f"python {self._request['python']}.*"])
        except (SolverError, ChannelUnread):
            return await self._from_fewest_channels([])

    async def _from_fewest_channels(self, constraints: list[str]) -> list[RepoDataRecord]:
        """A later channel adds only names that earlier ones lack, so it is read only if need be."""
        channels, unsolved = self._request["channels"], None
        for count, _ in enumerate(channels, 1):
            try:
                return await self._solve(channels[:count], constraints)
            except SolverError as error:
                unsolved = error
            except Exception as error:
                if unsolved:
                    raise ChannelUnread(f"{error}. In the channels before it: {unsolved}") from None
                raise
        assert unsolved
        raise unsolved

    async def _solve(self, channels: list[str], constraints: list[str]) -> list[RepoDataRecord]:
        specs = self._request["specs"]
        present = [f"{n} =={v} {build}" for n, (v, build) in self._request["present"].items()]
        found = await self._gateway.query(channels, self._subdirs, present, recursive=False)
        options: dict[str, Any] = {
            "gateway": self._gateway,
            "platforms": self._subdirs,
            "virtual_packages": self._system,
            "constraints": constraints,
            "locked_packages": [record for records in found for record in records],
        }
        records = await solve(channels, specs, **options)
        if any(record.name.normalized == "r-base" for record in records):
            return await solve(channels, [*specs, *R_PACKAGES], **options)
        return records


async def make(request: dict[str, Any]) -> dict[str, Any]:
    records = await Solver(request).solution()
    packages = {
        record.name.normalized: [str(record.version), str(record.build)] for record in records
    }
    download = sum(record.size or 0 for record in records)
    is_same = packages == request["present"]
    if not is_same and download <= request["max_download"]:
        await install(
            records,
            request["folder"],
            cache_dir=Path(request["cache"], "packages"),
            platform=Subdir(request["subdir"]),
            alternative_target_prefix=request["prefix"],
            execute_link_scripts=False,
            show_progress=False,
        )
    clashes = list(_clashes(records, request["stack"]))
    return {"packages": packages, "download": download, "is_same": is_same, "clashes": clashes}


def _clashes(records: list[RepoDataRecord], stack: dict[str, str]) -> Iterator[str]:
    """In cells, the stack hides conda's copies of its libraries."""
    for record in records:
        for name, *rest in (need.split() for need in record.depends):
            if name in stack and rest and not VersionSpec(rest[0]).matches(Version(stack[name])):
                yield f"{record.name.normalized} needs {name} {rest[0]}"


def main() -> None:
    try:
        reply = asyncio.run(make(json.load(sys.stdin)))
    except Exception as error:  # noqa: BLE001 - rattler's errors have no common class
        reply = {"error": str(error), "has_no_solution": isinstance(error, SolverError)}
    print(json.dumps(reply), flush=True)
    os._exit(0)  # rattler's threads can crash a Python that is shutting down.


if __name__ == "__main__":
    main()
