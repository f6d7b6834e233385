"""The tools that run Python, R and bash."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import Any

from labrack_sandbox.cells.pool import InterpreterPool
from labrack_sandbox.cells.runner import CellRunner
from labrack_sandbox.cells.tool_bridge import GatewayHttp
from labrack_shared import Call, Need, Settings, Toolset
from labrack_shared.boxes import stack
from labrack_shared.boxes.launch import Language
from labrack_shared.boxes.selftest import problem_with

mcp = Toolset()

PYTHON = Need("Python sandbox", partial(problem_with, "python"))
R = Need("R sandbox", partial(problem_with, "r"))


@mcp.provide
async def cell_runner(settings: Settings) -> AsyncIterator[CellRunner]:
    pool = InterpreterPool(settings)
    async with aclosing(GatewayHttp()) as gateway, pool.running():
        yield CellRunner(pool, gateway)


@mcp.tool(
    destructive=True,
    role="reader",
    runs_code=True,
    needs=[PYTHON],
    describe=stack.libraries_sentence,
)
async def run_python(
    runner: CellRunner, call: Call, code: str, timeout_seconds: float | None = None
) -> dict[str, Any]:
    """Run Python like a notebook cell: variables persist between calls. No network. The working
    folder holds the session's files. Returns output, the last expression's value, files written
    and figures. After `import labrack`, `labrack.read_table(path)` reads as table_preview does,
    and `labrack.tools.NAME(arg=...)` gives any tool's whole result.

    Args:
        code: Python source.
        timeout_seconds: Interrupt after this long; variables are kept.
    """
    return await runner.run(call, "python", code, timeout_seconds)


@mcp.tool(destructive=True, role="reader", runs_code=True, needs=[R])
async def run_r(
    runner: CellRunner, call: Call, code: str, timeout_seconds: float | None = None
) -> dict[str, Any]:
    """Run R like a notebook cell: variables persist between calls. Has ggplot2; no network. The
    working folder holds the session's files. Returns output, the last expression's value, files
    written and figures. `labrack$read_table(path)` reads as table_preview does, and
    `tools$NAME(arg = ...)` calls a tool.

    Args:
        code: R source.
        timeout_seconds: Interrupt after this long; variables are kept.
    """
    return await runner.run(call, "r", code, timeout_seconds)


@mcp.tool(
    destructive=True,
    role="reader",
    runs_code=True,
    needs=[PYTHON],
    describe=stack.programs_sentence,
)
async def run_shell(
    runner: CellRunner, call: Call, command: str, timeout_seconds: float | None = None
) -> dict[str, Any]:
    """Run bash in run_python's sandbox, starting in the session's folder. No network. Returns
    output, exit_code and files written. For long work, use job_submit.
    """
    return await runner.run(call, "bash", command, timeout_seconds)


@mcp.tool(destructive=True, role="reader")
async def sandbox_reset(
    runner: CellRunner, call: Call, language: Language | None = None
) -> dict[str, Any]:
    """Start Python and R afresh: running code stops and variables go. Files stay.

    Args:
        language: Reset only this one.
    """
    return {"reset": await runner.pool.reset(call, [language] if language else ["python", "r"])}
