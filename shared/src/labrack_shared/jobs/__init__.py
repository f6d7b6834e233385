"""Jobs: calls that go on after their reply, in their server or in a process of their own."""

from collections.abc import Callable
from typing import Any

from labrack_shared.formatting import to_json_value
from labrack_shared.workspace.jobs import FileView, JobRequest


def as_job(
    function: Callable[..., object],
    arguments: dict[str, Any],
    *,
    backend: str = "local",
    wait: bool = True,
    key: str | None = None,
    files: FileView = "submitted",
    restartable: bool = False,
) -> JobRequest:
    """What a tool returns to have `function(call, **arguments)` run in a process of its own.

    The function must be importable, and its arguments are stored as JSON and restored by their
    annotations.

    Args:
        wait: A job that ends in time answers as if the tool had done the work.
        key: An unfinished job of the session with this key and the same inputs is reused.
        files: The job sees the files that the call used as they were when it was submitted, and
            others as they are. With `only_submitted` it sees no others; `current` keeps nothing.
        restartable: It is safe to run twice, so it starts again if it ended with labrack.
    """
    entry = f"{function.__module__}:{function.__qualname__}"
    return JobRequest(entry, to_json_value(arguments), backend, wait, key, files, restartable)
