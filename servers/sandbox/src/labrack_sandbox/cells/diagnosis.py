"""Turning an error of the user's code into one that says what to do about it in a sandbox."""

import re

from labrack_shared import ExecutionFailed, LabrackError, LimitExceeded, format_bytes
from labrack_shared.boxes.messages import CodeError
from labrack_shared.settings import Sandbox

OUT_OF_MEMORY = r"^MemoryError|cannot allocate|Cannot allocate memory|memory exhausted|bad_alloc"
OUT_OF_PROCESSES = r"Resource temporarily unavailable|can't start new thread|unable to fork"
MISSING_PACKAGE = (
    r"^ModuleNotFoundError|there is no package called|Missing optional dependency"
    r"|unable to install packages"
)
TOOL_FAILED = r"^(Tool)?Error: \S+ failed( in \w+)? \(\w+\): "
NO_NETWORK = r"name resolution|Name or service not known|Network is unreachable|cannot open URL"
ADVICE = {
    r"No module named 'IPython'": "This is plain Python, and display() needs no import.",
    r"^EOFError: EOF when reading a line$": "Nobody can answer input(): put the value in the code.",
    MISSING_PACKAGE: (
        "The sandbox has no network to install from. An administrator can add the package, or "
        "point to another environment or image (sandbox.python, sandbox.rscript, "
        "sandbox.docker_image)."
    ),
    NO_NETWORK: "The sandbox has no network. Get files with file_fetch.",
}
NOTEBOOK_MAGIC = r"(?m)^ +(\w+ *= *)?(!|%%?)[\w./].*\n +\^\n+SyntaxError"


def diagnose(error: CodeError, limits: Sandbox) -> LabrackError:
    message = f"Line {error.line}: {error.message}" if error.line else error.message
    if re.search(TOOL_FAILED, error.message):
        # First, as a tool's own message may match a pattern that is meant for the sandbox.
        return ExecutionFailed(message, "Code can catch a tool's error, and carry on.")
    sizes = (limits.max_memory, limits.max_file_size, limits.max_tmp)
    memory, file_size, tmp = map(format_bytes, sizes)
    for pattern, limit, next_step in (
        (OUT_OF_MEMORY, f"memory limit is {memory}", "Delete large variables"),
        (OUT_OF_PROCESSES, f"limit is {limits.max_processes} processes and threads", "Start fewer"),
        ("File too large", f"file size limit is {file_size}", "Split the file"),
        ("No space left", f"/tmp holds {tmp}", "Write in the session's folder"),
    ):
        if re.search(pattern, error.message):
            return LimitExceeded(
                f"{message.rstrip('.')}. The sandbox's {limit}.",
                f"{next_step}, or ask the administrator to raise the limit.",
            )
    for pattern, next_step in ADVICE.items():
        if re.search(pattern, error.message):
            return ExecutionFailed(message, next_step)
    if re.search(NOTEBOOK_MAGIC, error.traceback):
        return ExecutionFailed(message, "This is plain Python: use subprocess in place of ! and %.")
    return ExecutionFailed(message)
