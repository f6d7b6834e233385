"""Runs a command in bash, as a child of the Python worker."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from contextlib import suppress

SCRIPT = os.path.join(os.path.dirname(__file__), "command")


def run(command: str, stop_seconds: float) -> int:
    """The exit code, as a shell gives it. After an interrupt it has `stop_seconds` to tidy up."""
    # From a file, since one argument holds only 128 KB. A new one, as bash reads it bit by bit.
    with suppress(FileNotFoundError):
        os.unlink(SCRIPT)
    with open(SCRIPT, "w", encoding="utf-8", errors="replace", newline="") as script:
        script.write(command)
    bash = subprocess.Popen(
        ["bash", SCRIPT],
        cwd=os.environ.get("SESSION_DIR"),
        env={**os.environ, "PYTHONUNBUFFERED": "1"},
        start_new_session=True,
    )
    try:
        status = bash.wait()
    except KeyboardInterrupt:
        _stop(bash, time.monotonic() + stop_seconds)
        raise
    return status if status >= 0 else 128 - status


def _stop(bash: subprocess.Popen[bytes], deadline: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The server repeats its interrupt.
    with suppress(ProcessLookupError):
        os.killpg(bash.pid, signal.SIGINT)
        while time.monotonic() < deadline:
            bash.poll()
            os.killpg(bash.pid, 0)
            time.sleep(0.02)
        os.killpg(bash.pid, signal.SIGKILL)
    bash.wait()
