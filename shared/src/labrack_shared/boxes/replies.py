"""What a cell, a shell command and a submitted job have in common: their checks and replies."""

import asyncio
from contextlib import suppress

from labrack_shared.boxes import inventory, stack
from labrack_shared.boxes.interpreter import CodeRun, Interpreter
from labrack_shared.boxes.limits import limit_in
from labrack_shared.boxes.missing_packages import install_advice
from labrack_shared.boxes.previews import preview
from labrack_shared.call import Call
from labrack_shared.errors import InvalidInput, LabrackError, LimitExceeded, Unavailable
from labrack_shared.paths import LAB, OWN
from labrack_shared.protocol.jobs import Json

MAX_CODE_CHARACTERS = 1_000_000
MAX_PREVIEWS = 6
MAX_REFUSALS = 3
ERROR_TAIL = 4000
UNSEEN = "Some of what the code did to files was not seen, so no versions were kept of that."
READER = (
    f"You are a reader, so the session's files are read-only. Write to {OWN}, as in {OWN}/out.csv."
)
LAB_IS_READ_ONLY = "Lab folders are read-only. Write in {}."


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


async def reply_of(call: Call, interpreter: Interpreter, run: CodeRun) -> Json:
    """Finish the step of code that has ended, and show its figures. `notes` may be empty."""
    done, stderr = run.done, run.printed.text("stderr")
    complete = bool(done and done.files.complete)
    recorded = await interpreter.files.written(call.step, complete, _versions(interpreter, run))
    written = list(map(call.files.callers_path, recorded))
    if done and done.files.programs:
        with suppress(Unavailable):  # The result matters more than its record.
            await _note_programs(call, interpreter, done.files.programs)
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
    if not (done and done.error):
        notes += filter(None, [read_only_advice(call, run)])
    mentioned = f"{run.code}\n{stderr}\n{done.error.message if done and done.error else ''}"
    notes += [
        f"{path} could not be reached when this sandbox started: its disk may not be mounted. "
        "Once it is, a new job has it, and so does code after sandbox_reset."
        for path in interpreter.missing_folders
        if path in mentioned
    ]
    stdout = run.printed.text("stdout")
    return {"stdout": stdout, "stderr": stderr, **ending, "files": written, "notes": notes}


def read_only_advice(call: Call, run: CodeRun) -> str | None:
    """For code that has failed, or complained, where it may not write."""
    done, is_reader = run.done, call.workspace.role == "reader"
    problem = run.printed.text("stderr") + (done.error.message if done and done.error else "")
    if not done or not (problem or done.exit_code):
        return None
    # Libraries seldom give the system's reason, and the sandbox sees only what is opened.
    said = [line for line in problem[-ERROR_TAIL:].splitlines() if "Read-only file system" in line]
    if done.files.unwritable.startswith(f"{LAB}/") or any(f"{LAB}/" in line for line in said):
        return LAB_IS_READ_ONLY.format(OWN if is_reader else "the session's folder")
    return READER if is_reader and (done.files.unwritable or said) else None


def _versions(interpreter: Interpreter, run: CodeRun) -> dict[str, str]:
    """Python and R say what they have loaded. A command may have used any package asked for."""
    used = run.done.used if run.done else {}
    if run.language != "bash":
        return used | interpreter.versions
    asked = interpreter.packages.environment.requested_versions if interpreter.packages else {}
    return asked | used


async def _note_programs(call: Call, interpreter: Interpreter, paths: list[str]) -> None:
    """Give the step the versions of those that are R, or the stack's, or named as conda's are."""
    conda = interpreter.packages.environment.conda if interpreter.packages else None
    of_stack = {name.lower(): name for name in stack.PROGRAMS}
    for path in paths:
        name = path.rpartition("/")[2].lower()
        is_r = name in ("r", "rscript")
        if conda and path.startswith(conda.prefix):
            version = conda.versions.get("r-base" if is_r else name)
        elif is_r:
            version = (await inventory.r_packages(call.settings))["R"]
        else:
            known = await inventory.programs(call.settings) if name in of_stack else {}
            version = known.get(of_stack.get(name, name))
        if version:
            call.step.used("R" if is_r else name, version)


async def _show_figures(call: Call, written: list[str]) -> list[str]:
    figures = [path for path in written if path.lower().endswith(".png")]
    for path in figures[:MAX_PREVIEWS]:
        with suppress(LabrackError), call.files.open(path) as file:
            if small := await asyncio.to_thread(preview, file):
                call.show(small)
    shown = len(call.images)
    return [f"{shown} of the {len(figures)} PNG files are shown."] if shown < len(figures) else []
