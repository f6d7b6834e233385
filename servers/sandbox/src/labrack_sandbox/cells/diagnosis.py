"""Turning an error of the user's code into one that says what to do about it in a sandbox."""

import re

from labrack_shared import ExecutionFailed, LabrackError, LimitExceeded, Settings
from labrack_shared.boxes.interpreter import Interpreter
from labrack_shared.boxes.limits import limit_in
from labrack_shared.boxes.messages import CodeError
from labrack_shared.boxes.missing_packages import install_advice
from labrack_shared.formatting import first_few

TOOL_FAILED = r"^(Tool)?Error: \S+ failed( in \w+)? \(\w+\): "
NO_NETWORK = r"name resolution|Name or service not known|Network is unreachable|cannot open URL"
ADVICE = {
    r"^EOFError: EOF when reading a line$": "Nobody can answer input(): put the value in the code.",
    r"^ImportError: (?=.*/environment/conda).*(not found|undefined symbol)": (
        "Python may have loaded the system's libraries before the install. Call sandbox_reset, "
        "which loses its variables, and run this again."
    ),
    r"IORegistryError.*ArrowStringArray": (
        'This anndata needs an earlier pandas. Call package_install(packages=["pypi:anndata"]).'
    ),
    NO_NETWORK: "The sandbox has no network. Get files with file_fetch.",
}


def diagnose(code: str, error: CodeError, settings: Settings) -> LabrackError:
    message = f"Line {error.line}: {error.message}" if error.line else error.message
    if re.search(TOOL_FAILED, error.message):
        # First, as a tool's own message may match a pattern that is meant for the sandbox.
        return ExecutionFailed(message, "Code can catch a tool's error, and carry on.")
    if limit := limit_in(error.message, settings.sandbox):
        return LimitExceeded(f"{message.rstrip('.')}. {limit.sentence}", limit.next_step)
    with_causes = f"{error.traceback}\n{error.message}"
    if advice := install_advice(code, with_causes, settings):
        return ExecutionFailed(message, advice)
    for pattern, next_step in ADVICE.items():
        if re.search(pattern, with_causes, re.MULTILINE):
            return ExecutionFailed(message, next_step)
    return ExecutionFailed(message)


def outdated_imports(interpreter: Interpreter) -> list[str]:
    """Notes on what Python runs that is not what the session has installed."""
    packages, loaded = interpreter.packages, interpreter.versions
    pypi = packages.environment.pypi if packages else None
    if pypi and not loaded["python"].startswith(f"{pypi.python}."):
        return [
            f"The session's PyPI packages are for Python {pypi.python}, and are not used. "
            "package_install() installs them for this one."
        ]
    wanted, replaced = pypi.versions if pypi else {}, packages.replaced if packages else set()
    old = [f"{n} {v}" for n, v in loaded.items() if wanted.get(n, v) != v or (n, v) in replaced]
    if not old:
        return []
    advice = "sandbox_reset starts Python with the installed versions, and its variables go."
    return [f"Imported before an install, and still in use: {first_few(old, 5)}. {advice}"]
