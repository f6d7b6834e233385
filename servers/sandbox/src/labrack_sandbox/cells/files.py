"""The files that a cell wrote, found by listing the session before it and after it."""

import asyncio
from collections import deque
from contextlib import suppress

from labrack_sandbox.cells.previews import preview
from labrack_sandbox.interpreters.interpreter import CodeRun, Interpreter
from labrack_shared import Call, Entry, LabrackError, SessionFiles

MAX_COMPARED_FILES = 20_000
FEW_FILES = 50
"""Listing this many takes less time than handing the work to a thread."""
MAX_PREVIEWS = 6


async def list_files(files: SessionFiles) -> dict[str, Entry]:
    """The session's entries, up to the number that is worth comparing."""
    found = _breadth_first(files, FEW_FILES)
    if len(found) < FEW_FILES:
        return found
    return await asyncio.to_thread(_breadth_first, files, MAX_COMPARED_FILES)


def _breadth_first(files: SessionFiles, limit: int) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    folders = deque([""])
    while folders and len(found) < limit:
        with suppress(LabrackError):  # Code can remove, lock or misname a folder.
            for entry in files.entries(folders.popleft(), limit):
                found[entry.path] = entry
                if entry.kind == "folder":
                    folders.append(entry.path)
    return found


async def report_changes(
    call: Call, interpreter: Interpreter, run: CodeRun, before: dict[str, Entry], began: float
) -> tuple[list[str], list[str]]:
    """The files written since `before`, and notes. Also records history and shows figures."""
    after = await list_files(call.files)
    if len(before) >= MAX_COMPARED_FILES:
        # A file that a partial listing lacked may be old. 0.1 s allows for the disk's coarse clock.
        before = {path: e for path, e in after.items() if e.modified < began - 0.1} | before
    changed = call.step.code_ran(
        interpreter.language,
        interpreter.id,
        before=before,
        after=after,
        opened=run.done.opened.paths if run.done else [],
        complete=bool(run.done and run.done.opened.complete) and len(after) < MAX_COMPARED_FILES,
        versions=interpreter.versions,
    )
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
        notes.append(f"`files` may be incomplete: the session has over {MAX_COMPARED_FILES:,}.")
    return [entry.path for entry in changed], notes
