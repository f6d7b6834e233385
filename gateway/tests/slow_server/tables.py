import asyncio
from typing import Any

from labrack_shared import Toolset

mcp = Toolset()


@mcp.tool(read_only=True)
async def table_preview(path: str) -> dict[str, Any]:
    """Take as long as a huge table does."""
    await asyncio.sleep(120)
    return {}


@mcp.tool(read_only=True)
async def document_read(path: str, pages: str) -> dict[str, Any]:
    """Take as long as a huge document does."""
    await asyncio.sleep(120)
    return {}
