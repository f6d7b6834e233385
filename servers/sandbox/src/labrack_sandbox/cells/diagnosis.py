"""Turning an error of the user's code into one that says what to do about it in a sandbox."""

import re

from labrack_shared import ExecutionFailed, LabrackError, LimitExceeded, Settings, format_bytes
from labrack_shared.boxes.interpreter import Interpreter
from labrack_shared.boxes.messages import CodeError
from labrack_shared.boxes.missing_packages import install_advice
from labrack_shared.formatting import first_few

OUT_OF_MEMORY = r"^MemoryError|cannot allocate|Cannot allocate memory|memory exhausted|bad_alloc"
OUT_OF_PROCESSES = r"Resource temporarily unavailable|can't start new thread|unable to fork"
TOOL_FAILED = r"^(Tool)?Error: \S+ failed( in \w+)? \(\w+\): "
NO_NETWORK = r"name resolution|Name or service not known|Network is unreachable|cannot open URL"
ADVICE = {
    r"^EOFError: EOF when reading a line$": "Nobody can answer input(): put the value in the code.",
    NO_NETWORK: "The sandbox has no network. Get files with file_fetch.",
}


def diagnose(code: str, error: CodeError, settings: Settings) -> LabrackError:
    limits = settings.sandbox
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
    if advice := install_advice(code, f"{error.traceback}\n{error.message}", settings):
        return ExecutionFailed(message, advice)
    for pattern, next_step in ADVICE.items():
        if re.search(pattern, error.message):
            return ExecutionFailed(message, next_step)
    return ExecutionFailed(message)


def outdated_imports(interpreter: Interpreter) -> list[str]:
    """Notes on what Python runs that is not what the session has installed."""
    pypi = interpreter.packages and interpreter.packages.environment.pypi
    if not pypi:
        return []
    loaded = interpreter.versions
    if not loaded["python"].startswith(f"{pypi.python}."):
        return [
            f"The session's PyPI packages are for Python {pypi.python}, and are not used. "
            "package_install(packages=[]) installs them for this one."
        ]
    old = [f"{n} {loaded[n]}" for n, now in pypi.versions.items() if loaded.get(n, now) != now]
    advice = "sandbox_reset starts Python with the installed versions, and its variables go."
    return [f"Imported before an install, and still in use: {first_few(old, 5)}. {advice}"] * bool(
        old
    )
