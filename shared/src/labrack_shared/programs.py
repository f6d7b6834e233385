"""What tools need from the machine, and what child processes may inherit from labrack."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from labrack_shared.errors import Unavailable
from labrack_shared.settings import Settings

INHERITED = (
    *("PATH", "HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR", "PYTHONPATH", "JAVA_HOME"),
    *("LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "XDG_CACHE_HOME"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("SLURM_CONF", "BLASTDB"),
)
PREFIXES = ("HF_", "NXF_", "OPENBLAS_")
# Each of these reports home by default.
NO_TELEMETRY = {
    "ANONYMIZED_TELEMETRY": "False",
    "BLAST_USAGE_REPORT": "false",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NXF_DISABLE_CHECK_LATEST": "true",
    "ORT_DISABLE_TELEMETRY": "1",
}
VERSION_NUMBER = re.compile(rb"\d+\.\d[\w.+-]*")
VERSION_SECONDS = 10

programs_run: ContextVar[dict[str, str]] = ContextVar("programs_run")
"""Where `Program.path` notes what the current call runs, for the session's history."""


def child_environment() -> dict[str, str]:
    """The environment for a job or a trusted program: only the listed variables."""
    names = [name for name in os.environ if name in INHERITED or name.startswith(PREFIXES)]
    return {name: os.environ[name] for name in names} | NO_TELEMETRY


def find_program(name: str) -> str | None:
    """A program on PATH, or beside labrack's own, where `labrack setup` leaves some."""
    return shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)


def version_of(path: str) -> str | None:
    """The version that a program reports. It is asked again only once it has been replaced."""
    with suppress(OSError, subprocess.TimeoutExpired):
        return _ask_version(path, os.stat(path).st_mtime_ns)
    return None


@lru_cache
def _ask_version(path: str, _modified: int) -> str | None:
    for option in ("--version", "-version"):
        answer = subprocess.run(
            [path, option],
            env=child_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=VERSION_SECONDS,
        )
        found = VERSION_NUMBER.search(answer.stdout + answer.stderr)
        if found and not answer.returncode:
            return found[0].decode()
    return None


@dataclass(frozen=True)
class Need:
    """Something that a tool cannot work without. `labrack doctor` reports on each."""

    name: str
    problem: Callable[[Settings], str | None]
    """What is wrong and how to mend it, or None when all is well."""


@dataclass(frozen=True)
class Program:
    """A program that a tool runs."""

    name: str
    install: str
    """How to get it, such as `apt install ncbi-blast+`."""

    def problem(self, settings: Settings) -> str | None:
        return None if find_program(self.name) else f"Not installed: {self.install}"

    def path(self) -> str:
        if found := find_program(self.name):
            programs_run.get({})[self.name] = found
            return found
        raise Unavailable(
            f"{self.name} is not installed on the server.",
            f"Ask the administrator to install it: {self.install}",
        )
