"""Settings of the sandbox server."""

from typing import Literal

from pydantic import ByteSize, Field

from labrack_shared.settings import AbsolutePath, Section, Settings


class Sandbox(Section):
    backend: Literal["auto", "bubblewrap", "docker"] = "auto"
    """What confines users' code. `auto` is bubblewrap on Linux and Docker elsewhere."""
    python: str | None = None
    """The Python that runs users' code. Unset: labrack's own, or `python3` in the Docker image."""
    rscript: str = "Rscript"
    """The Rscript that runs users' code: a name on the PATH, or a path."""
    read_only_paths: list[AbsolutePath] = Field(default_factory=list)
    """Further folders that every user's code may read, such as reference data."""
    docker_image: str = "labrack-runtime"
    """The image for the Docker backend. It is never pulled."""
    docker_url: str | None = None
    """The Docker engine's socket, as unix:///path. Unset: where the docker SDK looks."""
    docker_runtime: str | None = None
    """The containers' runtime; `runsc` is gVisor."""
    timeout_seconds: float = Field(default=600, gt=0)
    """How long code may run when the call does not say."""
    max_timeout_seconds: float = Field(default=6 * 3600, gt=0)
    """The longest time that a call may ask for."""
    interrupt_seconds: float = Field(default=5, gt=0)
    """How long interrupted code has to stop before its interpreter is killed."""
    idle_seconds: float = Field(default=2 * 3600, gt=0)
    """An interpreter unused for this long is ended, and its variables go."""
    max_interpreters: int = Field(default=64, gt=0)
    """How many interpreters live at once. The longest idle one makes room for a new one."""
    max_interpreters_per_user: int = Field(default=24, gt=0)
    """How many of them one user may have."""
    max_memory: ByteSize = Field(default=ByteSize(4 * 10**9), ge=10**8)
    """Memory for one interpreter and the processes that it starts."""
    max_processes: int = Field(default=128, ge=16)
    """Processes and threads for one interpreter."""
    cpus: int = Field(default=2, gt=0)
    """Threads that numerical libraries use; with Docker, also a container's CPU limit."""
    max_file_size: ByteSize = Field(default=ByteSize(10 * 10**9), ge=10**5)
    """The largest file that code can write."""
    max_tmp: ByteSize = Field(default=ByteSize(10**9), ge=10**6)
    """The size of an interpreter's /tmp, which is held in memory."""
    max_output: ByteSize = Field(default=ByteSize(10**6), gt=0)
    """Code that prints more than this in one call is interrupted."""


class SandboxSettings(Settings):
    sandbox: Sandbox = Sandbox()
