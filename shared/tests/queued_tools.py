"""Test doubles of tools whose work waits: in the queue, or until the file `go` exists."""

import os
from typing import Any

from labrack_shared import Call, JobRequest, Toolset, as_job

mcp = Toolset()


def wait_for(call: Call, name: str) -> None:
    for _ in range(6000):
        if call.session.files.exists(name):
            return
        call.cancelled.wait(0.02)
        call.raise_if_cancelled()


@mcp.tool()
def occupy(call: Call, until: str = "go") -> dict[str, Any]:
    """Has a temporary file, and once it is a job it takes a place."""
    (kept := call.session.temporary("cache") / "kept").write_text("kept")
    call.files.save("started", "")
    wait_for(call, until)
    return {"temporary": kept.read_text()}


@mcp.tool(restartable=True)
def count_attempts(call: Call, label: str) -> dict[str, Any]:
    """Leaves a file for each time that it is started."""
    number = sum(entry.path.startswith("attempt") for entry in call.files.entries()) + 1
    call.files.save(f"attempt{number}", "")
    call.progress(f"attempt {number}", pid=os.getpid())
    wait_for(call, "go")
    call.files.save("done", label)
    return {"attempts": number, "label": label, "user": call.caller.subject}


@mcp.tool()
def count_attempts_in_job() -> JobRequest:
    """The same in a process."""
    return as_job(count_attempts, {"label": "job"}, wait=False, restartable=True)


@mcp.tool()
def collect(call: Call, folder: str, files: str = "submitted", key: str | None = None) -> Any:
    """Looks at a folder's files, and has a job read them."""
    for entry in call.files.walk(folder):
        call.files.stat(entry.path)
    return as_job(read_folder, {"folder": folder}, wait=False, files=files, key=key)


@mcp.tool()
def prepare_and_collect(call: Call) -> JobRequest:
    """Writes its job's input."""
    call.files.save("in/prepared", "by the call")
    return as_job(read_folder, {"folder": "in"}, wait=False)


def read_folder(call: Call, folder: str) -> dict[str, Any]:
    def contents() -> dict[str, str]:
        found = {}
        for entry in call.files.walk(folder):
            if entry.kind == "file":
                with call.files.pinned(entry.path) as path, call.files.open(entry.path) as file:
                    assert path.read_bytes() == file.read()
                    found[entry.path] = path.read_text()
        return found

    before = contents()
    call.files.save("collected", repr(before))
    if f"{folder}/rewrite" in before:
        call.files.save(f"{folder}/rewrite", "the job's")
        call.files.save(f"{folder}/new/made", "the job's")
        call.files.delete(f"{folder}/remove")
    return {"before": before, "after": contents()}


@mcp.tool()
def grow_in_job(megabytes: int) -> JobRequest:
    """Takes memory in a process, and holds it."""
    return as_job(hold_memory, {"megabytes": megabytes})


def hold_memory(call: Call, megabytes: int) -> dict[str, Any]:
    held = b"x" * (megabytes * 10**6)
    wait_for(call, "go")
    return {"held": len(held)}
