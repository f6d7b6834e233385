"""The interpreter's one event loop. It runs only for cells that need it, so that others can call
`asyncio.run`.
"""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import warnings
from contextlib import suppress
from types import CodeType
from typing import Any

_loop: asyncio.AbstractEventLoop | None = None


def make_current() -> None:
    """`asyncio.run` leaves its thread without a loop."""
    if _loop and not _loop.is_closed():
        asyncio.set_event_loop(_loop)


def run(code: CodeType, variables: dict[str, Any]) -> Any:
    settings: dict[contextvars.ContextVar[Any], Any] = {}

    async def evaluate() -> Any:
        try:
            value = eval(code, variables)
            return await value if code.co_flags & inspect.CO_COROUTINE else value
        finally:
            settings.update(contextvars.copy_context())

    loop = _open_loop()
    task = loop.create_task(evaluate())
    try:
        return loop.run_until_complete(task)
    finally:
        # After an interrupt. The rest of this cell must not run during the next.
        if task.cancel():
            with suppress(Exception, asyncio.CancelledError):
                loop.run_until_complete(task)
        # What a task sets ends with it, such as decimal's precision and numpy's print options.
        for setting, value in settings.items():
            setting.set(value)


def _open_loop() -> asyncio.AbstractEventLoop:
    global _loop
    if _loop is None:
        # Earlier code may have put tasks on the thread's default loop.
        with suppress(RuntimeError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _loop = asyncio.get_event_loop()
    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
    make_current()
    return _loop
