import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Literal

from labrack_shared import JobRequest
from labrack_shared.call import Call
from labrack_shared.identity import Caller
from labrack_shared.programs import Program
from labrack_shared.settings import Settings
from labrack_shared.tools import Toolset
from labrack_testkit import toy_job

mcp = Toolset()


@dataclass
class Window:
    start: int
    end: int | None = None


class Counter:
    count = 0


@mcp.provide
async def counter(settings: Settings) -> AsyncIterator[Counter]:
    yield Counter()


@mcp.tool(read_only=True)
def echo(
    text: str,
    ids: list[str] | None = None,
    window: Window | None = None,
    organism: str | None = None,
    kind: Literal["dna", "protein"] = "dna",
) -> dict[str, Any]:
    """Say it back,
    unchanged.

    Args:
        text: What to say.
    """
    return {"text": text, "ids": ids, "window": window, "organism": organism, "kind": kind}


@mcp.tool(needs=[Program("no-such-program", "apt install nothing"), Program("sh", "")])
async def whoami(caller: Caller, counter: Counter) -> dict[str, Any]:
    """Report the ids."""
    counter.count += 1
    return {**caller.ids, "calls": counter.count}


@mcp.tool()
def many(count: int) -> dict[str, Any]:
    """A long result."""
    return {"total": count, "hits": [{"id": f"P{n:05}"} for n in range(count)]}


@mcp.tool()
def crash() -> dict[str, Any]:
    """A bug."""
    raise KeyError("/secret/host/path")


@mcp.tool()
def steps(call: Call) -> dict[str, Any]:
    """Report progress."""
    for step in (1, 2):
        call.progress(f"step {step}", step, 2)
    time.sleep(0.2)
    return {}


@mcp.tool()
def slow_in_thread(call: Call) -> dict[str, Any]:
    """Goes on until the file `go` exists."""
    call.progress("waiting")
    while not call.files.exists("go"):
        if call.cancelled.wait(0.02):
            call.files.save("saw-cancel", "")
            call.raise_if_cancelled()
    call.show(b"picture")
    return {"answer": 42}


@mcp.tool()
async def slow_coroutine() -> dict[str, Any]:
    """Never ends."""
    await asyncio.Event().wait()
    return {}


@mcp.tool()
def slow_then_job(
    call: Call, mode: str = "quick", key: str | None = None, done_by: str | None = None
) -> JobRequest | dict[str, Any]:
    """Asks for a process, or names an earlier job, only once the file `ready` exists."""
    while not call.files.exists("ready"):
        call.cancelled.wait(0.02)
        call.raise_if_cancelled()
    call.files.save("prepared", "")
    return call.session.jobs.find(done_by).reference() if done_by else toy_job.start(mode, key=key)
