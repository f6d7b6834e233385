"""One call of `run_python` or `run_r`: its code, the files that it wrote, and its reply."""

import asyncio
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from labrack_sandbox.backends import Language
from labrack_sandbox.interpreter import Answerer, Interpreter, Run
from labrack_sandbox.messages import Raised
from labrack_sandbox.pool import Pool
from labrack_sandbox.previews import preview
from labrack_shared.call import Call
from labrack_shared.errors import ExecutionFailed, InvalidInput, LabrackError, LimitExceeded
from labrack_shared.files import Entry, SessionFiles
from labrack_shared.formatting import format_bytes
from labrack_shared.settings.sandbox import Sandbox

MAX_CODE_CHARACTERS = 1_000_000
MAX_COMPARED_FILES = 20_000
FEW_FILES = 50
"""Fewer than this are listed sooner than a thread can be woken to list them."""
MAX_PREVIEWS = 6

OUT_OF_MEMORY = r"^MemoryError|cannot allocate|Cannot allocate memory|memory exhausted|bad_alloc"
OUT_OF_PROCESSES = r"Resource temporarily unavailable|can't start new thread|unable to fork"
MISSING_PACKAGE = (
    r"^ModuleNotFoundError|there is no package called|Missing optional dependency"
    r"|unable to install packages"
)
TOOL_FAILED = r"^(Tool)?Error: \S+ failed( in \w+)? \(\w+\): "
NO_NETWORK = r"name resolution|Name or service not known|Network is unreachable|cannot open URL"


async def run_code(
    pool: Pool, call: Call, language: Language, code: str, seconds: float | None, tools: Answerer
) -> dict[str, Any]:
    limits = call.settings.sandbox
    if len(code) > MAX_CODE_CHARACTERS:
        raise LimitExceeded(
            f"The code has more than {MAX_CODE_CHARACTERS:,} characters.",
            "Put data in a file, and read it from the code.",
        )
    if "\0" in code:
        raise InvalidInput("The code holds a NUL character.")
    if seconds is not None and not 0 < seconds <= limits.max_timeout_seconds:
        raise InvalidInput(
            f"timeout_seconds is above 0 and at most {limits.max_timeout_seconds:g}."
        )
    code = code.removeprefix("\ufeff")
    async with pool.turn(call, language) as turn:
        before, began = await _listing(call.files), time.time()
        folders = ["", *(path for path, entry in before.items() if entry.kind == "folder")]
        seconds = seconds or limits.timeout_seconds
        run = await turn.interpreter.run(code, seconds, folders, _logger(call), tools)
        if excess := await pool.enforce_quota(call):
            run.stop(excess)
        survived = turn.interpreter.ending is None
        written, notes = await _collect(call, turn.interpreter, run, before, began)
    if turn.loss:
        notes.append(
            f"The last interpreter has ended, and its variables are gone. {turn.loss.message}"
        )
    if run.done and run.done.crowded:
        notes.append(
            f"The limit of {limits.max_processes} processes and threads was reached, so the "
            "processes that the code had started were killed."
        )
    reply: dict[str, Any] = {
        "stdout": run.text("stdout"),
        "stderr": run.text("stderr"),
        "value": run.done.value if run.done else None,
        "files": written,
    }
    if turn.is_new:
        reply["new_interpreter"] = True
    if notes:
        reply["notes"] = notes
    raised = run.done.error if run.done else None
    if raised:
        reply["traceback"] = raised.traceback
    if run.stopped:
        fate = "The variables are kept." if survived else "The interpreter's variables are gone."
        error, message = run.stopped, f"{run.stopped.message} {fate}"
    elif raised:
        error = _diagnose(raised, limits)
        message = error.message
    else:
        return reply
    raise type(error)(message, error.next_step, details={**reply, "variables_kept": survived})


def _diagnose(raised: Raised, limits: Sandbox) -> LabrackError:
    """An error of the user's code, with what the sandbox has to do with it."""
    said = f"Line {raised.line}: {raised.message}" if raised.line else raised.message
    if re.search(TOOL_FAILED, raised.message):
        # A tool's trouble, with its own advice, and none of the sandbox's.
        return ExecutionFailed(said, "Code can catch a tool's error, and carry on.")
    for pattern, limit, next_step in (
        (
            OUT_OF_MEMORY,
            f"memory limit is {format_bytes(limits.max_memory)}",
            "Delete large variables",
        ),
        (OUT_OF_PROCESSES, f"limit is {limits.max_processes} processes and threads", "Start fewer"),
        (
            "File too large",
            f"file size limit is {format_bytes(limits.max_file_size)}",
            "Split the file",
        ),
        (
            "No space left",
            f"/tmp holds {format_bytes(limits.max_tmp)}",
            "Write in the session's folder",
        ),
    ):
        if re.search(pattern, raised.message):
            return LimitExceeded(
                f"{said.rstrip('.')}. The sandbox's {limit}.",
                f"{next_step}, or ask the administrator to raise the limit.",
            )
    if "No module named 'IPython'" in raised.message:
        return ExecutionFailed(said, "This is plain Python, and display() needs no import.")
    if raised.message == "EOFError: EOF when reading a line":
        return ExecutionFailed(said, "Nobody can answer input(): put the value in the code.")
    if re.search(MISSING_PACKAGE, raised.message):
        return ExecutionFailed(
            said,
            "The sandbox has no network to install from. An administrator can add the package, or "
            "point to another environment or image (sandbox.python, sandbox.rscript, "
            "sandbox.docker_image).",
        )
    if re.search(NO_NETWORK, raised.message):
        return ExecutionFailed(said, "The sandbox has no network. Get files with file_fetch.")
    if re.search(r"(?m)^ +(\w+ *= *)?(!|%%?)[\w./].*\n +\^\n+SyntaxError", raised.traceback):
        return ExecutionFailed(said, "This is plain Python: use subprocess in place of ! and %.")
    return ExecutionFailed(said)


def _logger(call: Call) -> Callable[[Run], None]:
    """Copies output to the job's log, from its beginning, once the call has become a job."""
    logged = 0

    def log(run: Run) -> None:
        nonlocal logged
        if call.job and logged < len(run.output):
            call.log("".join(piece.text for piece in run.output[logged:]))
            logged = len(run.output)

    return log


async def _listing(files: SessionFiles) -> dict[str, Entry]:
    """The session's entries, up to the number that is worth comparing."""
    found = _shallowest(files, FEW_FILES)
    if len(found) < FEW_FILES:
        return found
    return await asyncio.to_thread(_shallowest, files, MAX_COMPARED_FILES)


def _shallowest(files: SessionFiles, limit: int) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    folders = deque([""])
    while folders and len(found) < limit:
        with suppress(LabrackError):  # Code can remove, lock or misname a folder.
            for entry in files.entries(folders.popleft(), limit):
                found[entry.path] = entry
                if entry.kind == "folder":
                    folders.append(entry.path)
    return found


async def _collect(
    call: Call, interpreter: Interpreter, run: Run, before: dict[str, Entry], began: float
) -> tuple[list[str], list[str]]:
    """The files written since `before`, and notes about them. Figures go in the reply."""
    after = await _listing(call.files)
    if len(before) >= MAX_COMPARED_FILES:
        # What a partial listing lacked need not be new. The slack is for the disk's coarser clock.
        before = {path: e for path, e in after.items() if e.modified < began - 0.1} | before
    call.step.code_ran(
        interpreter.language,
        interpreter.id,
        before=before,
        after=after,
        opened=run.done.opened.paths if run.done else [],
        complete=bool(run.done and run.done.opened.complete) and len(after) < MAX_COMPARED_FILES,
        versions=interpreter.versions,
    )
    changed = [
        entry
        for path, entry in after.items()
        if entry.kind == "file" and (path not in before or before[path].version != entry.version)
    ]
    changed.sort(key=lambda entry: (entry.modified, len(entry.path), entry.path))
    figures = [entry.path for entry in changed if entry.path.lower().endswith(".png")]
    for path in figures[:MAX_PREVIEWS]:
        with suppress(LabrackError), call.files.open(path) as file:
            if small := await asyncio.to_thread(preview, file):
                call.show(small)
    notes = []
    if len(call.images) < len(figures):
        notes.append(f"{len(call.images)} of the {len(figures)} PNG files are shown.")
    if len(after) >= MAX_COMPARED_FILES:
        notes.append(
            f"`files` may be incomplete in a session of over {MAX_COMPARED_FILES:,} files."
        )
    return [entry.path for entry in changed], notes
