import os
import subprocess
import sys
import threading
import time
from typing import Any

from labrack_shared import JobRequest
from labrack_shared.call import Call
from labrack_shared.errors import ExecutionFailed, TimedOut
from labrack_shared.files import SessionFiles
from labrack_shared.jobs import as_job
from labrack_shared.programs import Program
from labrack_shared.tools import Toolset

mcp = Toolset()


@mcp.tool()
def join(files: SessionFiles, paths: list[str], to: str, fail: bool = False) -> dict[str, Any]:
    """Concatenate files."""
    parts = []
    for path in paths:
        with files.open(path) as file:
            parts.append(file.read())
    files.save(to, b"".join(parts))
    if fail:
        raise ExecutionFailed("It broke after writing.")
    return {}


@mcp.tool()
def count(files: SessionFiles, path: str, to: str) -> dict[str, Any]:
    """Run a program on a pinned file."""
    with files.pinned(path) as pinned, pinned.open() as lines:
        files.save(to, subprocess.check_output([Program("tally", "").path()], stdin=lines))
    return {}


@mcp.tool()
def from_index(files: SessionFiles, path: str, to: str) -> dict[str, Any]:
    """Use a file without opening it, as a tool with an index of it does."""
    if files.exists(to):
        files.stat(to)
    return {"path": files.save(to, str(files.stat(path).size))}


@mcp.tool(read_only=True)
def summarise(files: SessionFiles, path: str, to: str) -> dict[str, Any]:
    """Save a result, as a tool that readers may use does."""
    with files.open(path) as file:
        return {"path": files.save(to, str(len(file.read())))}


@mcp.tool()
def look_up(files: SessionFiles, url: str, rows: int = 1) -> dict[str, Any]:
    """Answer as a database's tool does."""
    files.save("results/entry.fasta", ">P1\nMKV\n")
    about = {"source": "Synthetic DB", "release": "2026_05", "fetched_at": "2026-12-01T00:00:00Z"}
    return {**about, "rows": [f"row {n}" for n in range(rows)]}


@mcp.tool()
def slowly(call: Call, path: str, to: str, rows: int = 1) -> dict[str, Any]:
    """Read a file, wait for the file `go`, and write another."""
    call.files.open(path).close()
    return _finish(call, to, rows)


@mcp.tool()
def durably(call: Call, path: str, to: str, rows: int = 1) -> JobRequest:
    """The same, but with all after the read in a job's process."""
    call.files.open(path).close()
    return as_job(_finish, {"to": to, "rows": rows}, wait=False)


def _finish(call: Call, to: str, rows: int) -> dict[str, Any]:
    (call.scratch / "made").write_text("made")
    call.files.move_in(call.scratch / "made", to)
    while not call.files.exists("go"):
        call.raise_if_cancelled()
        time.sleep(0.02)
    return {"rows": [f"row {n}" for n in range(rows)]}


NAMESPACES: dict[tuple[str, str], dict[str, Any]] = {}
running = threading.local()


def announce(event, arguments):
    """Tells the step what the test's code is about to do, as the sandbox's supervisor does."""
    call = getattr(running, "call", None)
    if call is None or event not in ("open", "os.rename", "os.remove"):
        return
    running.call = None
    try:
        path, changer = os.path.normpath(str(arguments[0])), call.step.changer
        if os.path.isabs(path):
            pass
        elif event == "os.rename":
            changer.before_move((path, os.path.normpath(arguments[1])))
        elif event == "os.remove":
            changer.before_write(path, "delete")
        elif not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            changer.read([(time.time(), path)])
        else:
            changer.before_write(path, "truncate" if arguments[2] & os.O_TRUNC else "edit")
    finally:
        running.call = call


sys.addaudithook(announce)


@mcp.tool()
def run_python(
    call: Call, code: str, opens: list[str] | None = None, interpreter: str = "one"
) -> dict[str, Any]:
    """Stands in for the sandbox: it runs the test's code here. `opens` are further inputs."""
    root = call.files.root
    namespace = NAMESPACES.setdefault((str(root), interpreter), {})
    call.step.code_began("python", interpreter)
    call.step.changer.read([(time.time(), path) for path in opens or []])
    home = os.getcwd()
    os.chdir(root)
    running.call = call
    try:
        exec(code.replace("/session/", "./"), namespace)
    except TimeoutError:
        raise TimedOut("The code was stopped.") from None
    except ArithmeticError as error:
        raise ExecutionFailed(repr(error)) from None
    finally:
        running.call = None
        os.chdir(home)
        call.step.code_ended(versions={"python": sys.version.split()[0]})
    return {}
