"""Jobs: calls that go on after their reply, in their server or in a process of their own."""

from collections.abc import Callable
from typing import Any

from labrack_shared.formatting import to_json_value
from labrack_shared.workspace.jobs import JobRequest


def as_job(
    function: Callable[..., object],
    arguments: dict[str, Any],
    *,
    backend: str = "local",
    wait: bool = True,
    key: str | None = None,
) -> JobRequest:
    """What a tool returns to have `function(call, **arguments)` run in a process of its own.

    The function must be importable, and its arguments are stored as JSON and restored by their
    annotations. With `wait`, a job that ends in time answers as if the tool had done the work.
    While a job with the same `key` is unfinished in the session, that one is reused.
    """
    entry = f"{function.__module__}:{function.__qualname__}"
    return JobRequest(entry, to_json_value(arguments), backend, wait, key)
