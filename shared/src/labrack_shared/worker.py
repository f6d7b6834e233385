"""A process of its own for parsing users' files and running their queries.

A parser or a query can loop, crash or ask for any amount of memory. Here that costs one call.
"""

import json
import os
import pkgutil
import resource
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from labrack_shared import errors
from labrack_shared.capacity.work import Work, demote
from labrack_shared.identity import Caller
from labrack_shared.monitoring.logs import configure_logging, current_caller

INHERITED = ("PYTHONPATH", "LD_LIBRARY_PATH")
# OpenBLAS reserves memory for every core, which would count against the limit.
ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "PYTHONUTF8": "1", "TZ": "UTC"}
POLL_SECONDS = 0.1
# The server holds a reply several times over, and has no memory limit of its own.
MAX_REPLY = 128 * 10**6


class Worker:
    """Runs functions in `folder`, one at a time. After a crash the next call gets a new process."""

    def __init__(
        self, folder: Path, seconds: int, memory: int, cancelled: threading.Event | None = None
    ) -> None:
        self._folder, self._seconds, self._memory = folder, seconds, memory
        self._cancelled = cancelled or threading.Event()
        self._process: subprocess.Popen[bytes] | None = None
        self._work, self._alive = Work(""), ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, doing: str, function: Callable[..., object], /, **arguments: Any) -> Any:
        """The result of an importable function. JSON goes both ways; `doing` starts an error."""
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        entry = f"{function.__module__}:{function.__qualname__}"
        caller = current_caller.get()
        request = json.dumps([entry, arguments, asdict(caller) if caller else None])
        with suppress(BrokenPipeError):  # If it has ended, that is reported below.
            process.stdin.write(request.encode() + b"\n")
            process.stdin.flush()
        answer = select.poll()
        answer.register(process.stdout, select.POLLIN)
        while not answer.poll(1000 * POLL_SECONDS):
            if self._cancelled.is_set():
                self.close()
                raise errors.Cancelled(errors.CALL_CANCELLED)
        line = process.stdout.readline()
        if not line.endswith(b"\n"):
            status = process.wait()
            self.close()
            raise self._failure(doing, status)
        reply = json.loads(line)
        if "error" in reply:
            raise errors.LabrackError.from_json(reply)
        return reply["result"]

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with self._alive, suppress(BrokenPipeError), process:
                _kill(process)

    def _start(self) -> subprocess.Popen[bytes]:
        # The worker imports this module too, and would start 0.2 s later with the settings.
        from labrack_shared.capacity.monitor import process_monitor, watched

        code = f"from {__name__} import serve; serve({self._seconds:d}, {self._memory:d})"
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", code],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self._folder,
            env={name: os.environ[name] for name in INHERITED if name in os.environ} | ENVIRONMENT,
            start_new_session=True,  # In its server's, it would have that one's priority.
        )
        caller, monitor = current_caller.get(), process_monitor()
        self._work = Work(caller.user_id if caller else "", process.pid)
        self._work.must_end.add_done_callback(lambda _: _kill(process))
        self._alive.enter_context(watched(self._work, monitor))
        demote(process.pid, self._work.user if monitor else None)
        return process

    def _failure(self, doing: str, status: int) -> errors.LabrackError:
        if self._work.must_end.done():
            return self._work.must_end.result()
        if status == -signal.SIGALRM:
            return errors.TimedOut(f"{doing} took more than {self._seconds} s, the limit.")
        # Native code aborts when it is refused memory.
        if status in (-signal.SIGABRT, -signal.SIGKILL):
            megabytes = self._memory // 10**6
            return errors.LimitExceeded(f"{doing} needs more than {megabytes} MB of memory.")
        crashed = f"{doing} crashed (status {status})."
        return errors.ExecutionFailed(crashed, "Check that the file opens.")


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def serve(seconds: int, memory: int) -> None:
    """The worker's side. Its own alarm ends it, so the limit holds while its server is stuck."""
    resource.setrlimit(resource.RLIMIT_DATA, (memory, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    configure_logging("worker")
    threading.Thread(target=_end_with_server, daemon=True).start()
    for line in sys.stdin:
        entry, arguments, caller = json.loads(line)
        current_caller.set(Caller.from_json(caller) if caller else None)
        signal.alarm(seconds)
        try:
            reply = json.dumps({"result": pkgutil.resolve_name(entry)(**arguments)})
            if len(reply) > MAX_REPLY:
                raise errors.LimitExceeded(
                    f"What was read is over {MAX_REPLY // 10**6} MB, the limit.",
                    "Split the file, or ask for less of it.",
                )
        except MemoryError:
            os.abort()
        except Exception as error:  # noqa: BLE001 - this is the edge
            reply = json.dumps(errors.explain(error).as_json())
        signal.alarm(0)
        print(reply, file=replies, flush=True)


def _end_with_server() -> None:
    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP)
    hang_up.poll()
    os.killpg(os.getpid(), signal.SIGKILL)
