"""What a cell, a shell command and a submitted job have in common: their checks and replies."""

import asyncio
import re
from contextlib import suppress

from labrack_shared.boxes import inventory, stack
from labrack_shared.boxes.interpreter import CodeRun, Interpreter
from labrack_shared.boxes.limits import limit_in
from labrack_shared.boxes.missing_packages import install_advice
from labrack_shared.boxes.previews import preview
from labrack_shared.call import Call
from labrack_shared.errors import InvalidInput, LabrackError, LimitExceeded, Unavailable
from labrack_shared.protocol.jobs import Json

MAX_CODE_CHARACTERS = 1_000_000
MAX_PREVIEWS = 6
MAX_REFUSALS = 3
ERROR_TAIL = 4000
UNSEEN = "Some of what the code did to files was not seen, so no versions were kept of that."
STACK_PROGRAM = re.compile(rf"(?i)\b(?:{'|'.join(stack.PROGRAMS)})")


def checked_code(code: str) -> str:
    if len(code) > MAX_CODE_CHARACTERS:
        raise LimitExceeded(
            f"The code has more than {MAX_CODE_CHARACTERS:,} characters.",
            "Put data in a file, and read it from the code.",
        )
    if "\0" in code:
        raise InvalidInput("The code holds a NUL character.")
    return code.removeprefix("\ufeff")


def checked_command(command: str) -> str:
    """Bash would take the first half of a Windows line end as part of a file's name."""
    return checked_code(command).replace("\r\n", "\n")


def copy_to_log(call: Call, run: CodeRun) -> None:
    """The output goes to the job's log, from its beginning, once the call has become a job."""
    if call.job and (text := run.printed.take_unlogged()):
        call.log(text)


async def note_programs(call: Call, code: str) -> None:
    """Give the step the versions of the default stack's programs, and of R, if it names them."""
    named = {name.lower() for name in STACK_PROGRAM.findall(code)}
    if not (named or "Rscript" in code):
        return
    conda = call.session.environment.read().conda
    theirs = conda.versions if conda else {}  # They come first on the PATH.
    for name, version in (await inventory.programs(call.settings)).items() if named else ():
        if version and name.lower() in named:
            call.step.used(name.lower(), theirs.get(name.lower(), version))
    if "Rscript" in code:
        with suppress(Unavailable):  # This sandbox has no R.
            call.step.used(
                "R", theirs.get("r-base") or (await inventory.r_packages(call.settings))["R"]
            )


async def reply_of(call: Call, interpreter: Interpreter, run: CodeRun) -> Json:
    """Finish the step of code that has ended, and show its figures. `notes` may be empty."""
    done, stderr = run.done, run.printed.text("stderr")
    complete = bool(done and done.files.complete)
    written = await interpreter.files.written(call.step, complete, _versions(interpreter, run))
    # A workflow's own records, such as those in .snakemake, must not push results out of a reply.
    written.sort(key=lambda path: "/." in f"/{path}")
    notes = [*list(interpreter.files.refusals)[:MAX_REFUSALS], *await _show_figures(call, written)]
    if done and not complete:
        notes.append(UNSEEN)
    if done and done.hit_process_limit:
        notes.append(
            f"The limit of {interpreter.limits.max_processes} processes and threads was reached, "
            "so the processes that the code had started were killed."
        )
    ending: Json = {"value": done and done.value}
    if run.language == "bash":
        ending = {"exit_code": done and done.exit_code}
    if done and done.exit_code and (limit := limit_in(stderr[-ERROR_TAIL:], interpreter.limits)):
        notes.append(limit.sentence)
    if stderr and not (done and done.error):
        notes += filter(None, [install_advice(run.code, stderr[-ERROR_TAIL:], call.settings)])
    stdout = run.printed.text("stdout")
    return {"stdout": stdout, "stderr": stderr, **ending, "files": written, "notes": notes}


def _versions(interpreter: Interpreter, run: CodeRun) -> dict[str, str]:
    """Python says what it has loaded. A command may have used any package that was asked for."""
    asked = interpreter.packages.environment.requested_versions if interpreter.packages else {}
    used = run.done.used if run.done else {}
    if run.language == "bash":
        return asked | used
    return {name: asked[name] for name in asked if name in run.code} | used | interpreter.versions


async def _show_figures(call: Call, written: list[str]) -> list[str]:
    figures = [path for path in written if path.lower().endswith(".png")]
    for path in figures[:MAX_PREVIEWS]:
        with suppress(LabrackError), call.files.open(path) as file:
            if small := await asyncio.to_thread(preview, file):
                call.show(small)
    shown = len(call.images)
    return [f"{shown} of the {len(figures)} PNG files are shown."] if shown < len(figures) else []
