"""Lets `multiprocessing` run the functions of cells under `spawn` and `forkserver`.

Such a process finds a script's functions by importing its file. Cells have no file, so their
functions and classes are sent to it as it starts.
"""

from __future__ import annotations

import importlib
import io
import pickle
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

MAX_UNNAMED_BYTES = 1 << 20
"""For a function that the running cell does not name, with the variables that it uses."""
ADVICE = (
    "Define the function before making the pool, and let it use no open file, lock or connection. "
    'Or put it in a .py file and import it, or use multiprocessing.get_context("fork").'
)


def send_definitions(spawn: Any, running_code: Callable[[], str]) -> None:
    original = spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        data: dict[str, Any] = original(name)
        if not {"init_main_from_name", "init_main_from_path"} & data.keys():
            data["labrack_definitions"] = Definitions(set(re.findall(r"\w+", running_code())))
        return data

    spawn.get_preparation_data = get_preparation_data


def fail_when_workers_do(pools: Any) -> None:
    """A Pool replaces a worker that could not start or read its task, and then waits for ever."""
    handle, join = pools.Pool._handle_workers.__func__, pools.Pool._join_exited_workers
    of_thread = threading.local()

    def handle_workers(cls: type, jobs: dict[int, Any], *more: Any) -> None:
        of_thread.jobs = jobs
        handle(cls, jobs, *more)

    def join_exited_workers(workers: list[Any]) -> Any:
        before = list(workers)
        cleaned = join(workers)
        if any((worker.exitcode or 0) > 0 for worker in before):
            error = RuntimeError(f"A process of the Pool failed, as stderr shows. {ADVICE}")
            for job in list(getattr(of_thread, "jobs", {}).values()):
                _fail(job, error, isinstance(job, pools.IMapIterator))
        return cleaned

    pools.Pool._handle_workers = classmethod(handle_workers)
    pools.Pool._join_exited_workers = staticmethod(join_exited_workers)


def _fail(job: Any, error: Exception, is_iterator: bool) -> None:
    if job._cache.pop(job._job, None) is None:
        return
    if is_iterator:
        with job._cond:
            job._items.append((False, error))
            job._length = job._index
            job._cond.notify()
    else:
        job._success, job._value = False, error
        job._event.set()


class Definitions:
    """Unpickling this defines the cells' functions and classes in the new process."""

    def __init__(self, named: set[str]) -> None:
        self._named = named

    def __reduce__(self) -> tuple[Any, ...]:
        variables = vars(sys.modules["__main__"])
        pickles, left_out = {}, {}
        for name, value in list(variables.items()):
            # By its class first, since reading an attribute of any other object may run code.
            is_definition = type(value) is FunctionType or issubclass(type(value), type)
            if is_definition and value.__module__ == "__main__":
                try:
                    pickles[name] = _dump(value, variables, is_limited=name not in self._named)
                except Exception as error:  # noqa: BLE001 - the process may never need it
                    left_out[name] = str(error)
        return _define, (sys.path, pickles, left_out)


class _LimitedBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MAX_UNNAMED_BYTES:
            raise ValueError("it uses large variables, and the pool's cell does not name it")
        return super().write(data)


def _dump(value: object, variables: dict[str, Any], is_limited: bool) -> bytes:
    """By value, but with the new process's own globals, which a pool's initializer may set."""

    class Pickler(importlib.import_module("cloudpickle").Pickler):  # type: ignore[misc]
        def persistent_id(self, each: object) -> str | None:
            return "globals" if each is variables else None

    file = _LimitedBuffer() if is_limited else io.BytesIO()
    pickler = Pickler(file)
    pickler.globals_ref[id(variables)] = variables
    pickler.dump(value)
    return file.getvalue()


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, _: object) -> dict[str, Any]:
        return vars(sys.modules["__main__"])


def _define(path: list[str], pickles: dict[str, bytes], left_out: dict[str, str]) -> None:
    sys.path[:] = path
    variables = vars(sys.modules["__main__"])
    for name, content in pickles.items():
        left_out[name] = "it could not be unpickled"
        with suppress(Exception):
            variables[name] = _Unpickler(io.BytesIO(content)).load()
    for name, why in left_out.items():
        variables.setdefault(name, _refusal(name, why))


def _refusal(name: str, why: str) -> Callable[..., None]:
    def refuse(*_: object, **__: object) -> None:
        raise RuntimeError(f"{name} could not be sent to a new process ({why}). {ADVICE}")

    return refuse
