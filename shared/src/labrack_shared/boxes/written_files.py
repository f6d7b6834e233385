"""The files that a cell wrote, for its reply."""

import asyncio
from contextlib import suppress

from labrack_shared.boxes.interpreter import CodeRun, Interpreter
from labrack_shared.boxes.previews import preview
from labrack_shared.call import Call
from labrack_shared.errors import LabrackError

MAX_PREVIEWS = 6
MAX_REFUSALS = 3
UNSEEN = "Some of what the code did to files was not seen, so no versions were kept of that."


async def report_files(
    call: Call, interpreter: Interpreter, run: CodeRun
) -> tuple[list[str], list[str]]:
    """The files that the code wrote, in its order, and notes. Also shows its figures."""
    complete = bool(run.done and run.done.files.complete)
    written = await interpreter.files.written(call.step, complete, interpreter.versions)
    figures = [path for path in written if path.lower().endswith(".png")]
    for path in figures[:MAX_PREVIEWS]:
        with suppress(LabrackError), call.files.open(path) as file:
            if small := await asyncio.to_thread(preview, file):
                call.show(small)
    notes = list(interpreter.files.refusals)[:MAX_REFUSALS]
    if len(call.images) < len(figures):
        notes.append(f"{len(call.images)} of the {len(figures)} PNG files are shown.")
    if run.done and not complete:
        notes.append(UNSEEN)
    return written, notes
