import asyncio
from typing import Any

from labrack_shared import Caller, SessionFiles, Toolset
from labrack_shared.errors import InvalidInput

mcp = Toolset()


@mcp.tool()
def whoami(caller: Caller) -> dict[str, Any]:
    """Report the ids."""
    return caller.ids


@mcp.tool()
def upper(files: SessionFiles, path: str, target: str) -> dict[str, Any]:
    """Make a file from another."""
    with files.open(path) as file:
        return {"path": files.save(target, file.read().upper())}


@mcp.tool()
async def fail_late(files: SessionFiles) -> dict[str, Any]:
    """Fail once the file `go` exists."""
    while not files.exists("go"):
        await asyncio.sleep(0.02)
    raise InvalidInput("It was wrong all along.")
