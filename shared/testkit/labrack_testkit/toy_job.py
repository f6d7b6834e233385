"""A test double of a tool that starts a job, which goes on until the file `go` exists."""

import os
import signal
import subprocess
import time
from typing import Any

from labrack_shared import JobRequest
from labrack_shared.call import Call
from labrack_shared.errors import ExecutionFailed
from labrack_shared.jobs import as_job
from labrack_shared.tools import Toolset

mcp = Toolset()


@mcp.tool()
def start(
    mode: str = "gated", wait: bool = False, key: str | None = None, backend: str = "local"
) -> JobRequest:
    """Start a durable job."""
    return as_job(work, {"mode": mode, "window": (3, 9)}, wait=wait, key=key, backend=backend)


def work(call: Call, mode: str, window: tuple[int, int]) -> dict[str, Any]:
    if mode == "fail":
        raise ExecutionFailed("It broke.", details={"stderr": "line 1"})
    if mode == "bug":
        raise KeyError("/secret/host/path")
    if mode == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if mode != "quick":
        child = subprocess.Popen(["sleep", "120"], start_new_session=mode == "stubborn")
        print("child started")
        deadline, said = time.monotonic() + 120, 0
        try:
            call.progress("waiting", 1, 2, pids=[os.getpid(), child.pid])
            while not call.files.exists("go") and time.monotonic() < deadline:
                if mode == "chatty" and call.files.exists(path := f"say{said}"):
                    with call.files.open_text(path) as text:
                        print(text.read(), flush=True)
                    said += 1
                time.sleep(0.02)
        finally:
            print("tidied up")
    assert isinstance(window, tuple)  # Restored by its annotation.
    return {"length": window[1] - window[0], "ids": call.caller.ids, "env": sorted(os.environ)}
