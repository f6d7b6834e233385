"""Settings that every process reads."""

import re
import time
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
)

from labrack_shared.identity import group_name

AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


def _group(group: str) -> str:
    # Rules are read back from the store, so a name must come through this twice unchanged.
    name = group_name(group)
    if not name or name != name.lstrip("/").strip():
        raise ValueError("a group is a name such as scientists, or a path such as /lab/imaging")
    return name


Group = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(_group)]


class Section(BaseModel):
    """A block of settings. The string under a field is its help in the settings reference.

    Give a secret `Field(exclude=True)`: jobs get their settings through a file, which omits it.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        validate_default=True,
        hide_input_in_errors=True,
    )


S = TypeVar("S", bound=Section)


class LabFolder(Section):
    # Compiled here, since pydantic's own engine takes megabytes for a Unicode pattern.
    name: str = Field(pattern=re.compile(r"^\w[\w.-]*\Z"), max_length=64)
    """Users see the folder as `/lab/NAME`."""
    path: AbsolutePath
    """Where it is on the disk, for the gateway, every server and every node alike."""
    allowed_groups: list[Group] = Field(min_length=1)
    """Who may read it."""


class Files(Section):
    quota: ByteSize = Field(default=ByteSize(50 * 10**9), gt=0)
    """What one user may store, over all sessions, with their jobs and indexes."""
    max_upload: ByteSize = Field(default=ByteSize(10 * 10**9), gt=0)
    """The largest file that can be uploaded."""
    link_seconds: int = Field(default=900, gt=0)
    """How long an upload or download link is valid."""
    uid: int = Field(default=61234, gt=0)
    """When labrack runs as root: the uid and gid that own users' files and run their code."""
    folders: list[LabFolder] = []
    """Folders on the lab's disks that groups may read in place."""

    @field_validator("folders")
    @classmethod
    def _names_differ(cls, folders: list[LabFolder]) -> list[LabFolder]:
        names = [folder.name for folder in folders]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two folders are named {twice[0]}")
        return folders


class Versions(Section):
    allowance: ByteSize = Field(default=ByteSize(50 * 10**9), ge=0)
    """What one user's earlier versions and deleted sessions may take, beside the quota. 0: none."""
    days: float = Field(default=30, gt=0, allow_inf_nan=False)
    """How long a version or a deleted session is kept."""

    def cutoff(self) -> float:
        """What was replaced or deleted before this time is kept no longer."""
        return time.time() - self.days * 24 * 3600


class Sessions(Section):
    idle_seconds: float = Field(default=24 * 3600, gt=0)
    """A session unused for this long is closed. Its files stay."""
    max_per_user: int = Field(default=1000, gt=0)
    """How many sessions one user may keep."""


class Jobs(Section):
    after_seconds: float = Field(default=24, gt=0)
    """A call that has not finished by then answers with a job."""
    max_running: int = Field(default=4, gt=0)
    """How many jobs one user runs at once. The rest queue."""
    max_queued: int = Field(default=100, gt=0)
    """How many jobs one user may have waiting."""
    stop_seconds: float = Field(default=20, gt=0)
    """How long a cancelled job has between SIGTERM and SIGKILL."""


class Outbound(Section):
    allowed_hosts: list[str] = []
    """Private hosts, addresses or CIDR ranges that registered and fetched URLs may use."""


class Tracing(Section):
    url: str | None = Field(default=None, pattern=r"^https?://[^/\s]+", exclude=True, repr=False)
    """Where traces go by OTLP over HTTP, such as `http://collector:4318/v1/traces`. Unset: off."""


class Limits(Section):
    timeout_seconds: float = Field(default=55, gt=0, allow_inf_nan=False)
    """How long an external tool may take, unless its server sets `timeout_seconds`."""
    calls_per_minute: int = Field(default=6000, ge=0)
    """How many calls one user may make in a minute, at each gateway; 0: any number."""
    max_result: ByteSize = Field(default=ByteSize(8 * 10**6), gt=0)
    """The largest result that is relayed."""


class Tables(Section):
    seconds: int = Field(default=120, gt=0)
    """How long reading and querying tables may take."""
    memory: ByteSize = Field(default=ByteSize(2 * 10**9), ge=500 * 10**6)
    """The memory of the process that runs one query."""
    disk: ByteSize = Field(default=ByteSize(10 * 10**9), gt=0)
    """The most that one query takes for each of: unzipped tables, its result, spills to disk."""
    threads: int = Field(default=4, gt=0)
    """The most cores that one query uses."""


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
    total_memory: ByteSize | None = Field(default=None, ge=5 * 10**7)
    """The most memory for all users' interpreters, local jobs and queries. Unset: what is free."""
    max_interpreters: int | None = Field(default=None, gt=0)
    """How many interpreters live at once. Unset: as many as there is memory for."""
    max_interpreters_per_user: int = Field(default=256, gt=0)
    """How many one user may have. Their longest idle one makes room for a new one."""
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


class Packages(Section):
    enabled: bool = True
    """Whether `package_install` works. What sessions have installed stays usable."""
    indexes: list[str] = Field(default_factory=list, exclude=True, repr=False)
    """The URLs of Python package indexes; the first that has a name provides it. Unset: PyPI."""
    channels: list[str] = Field(default=["conda-forge", "bioconda"], exclude=True, repr=False)
    """conda channels, as names or URLs; the first that has a name provides it."""
    timeout_seconds: float = Field(default=1800, gt=0)
    """How long one install may take."""
    max_cache: ByteSize = Field(default=ByteSize(50 * 10**9), ge=0)
    """The lab's cache of downloads is emptied when it has passed this. Sessions lose nothing."""


class Settings(Section):
    """What every process reads. The gateway and each server add their own in a subclass.

    Building one directly reads neither the environment nor a file.
    """

    data_dir: AbsolutePath = Path("data")
    """Where files, sessions, jobs and keys are kept."""
    host: str = "127.0.0.1"
    """The address to listen on."""
    port: int = Field(default=8000, ge=0, le=65535)
    """The port to listen on; 0 picks a free one."""
    files: Files = Files()
    versions: Versions = Versions()
    sessions: Sessions = Sessions()
    jobs: Jobs = Jobs()
    outbound: Outbound = Outbound()
    tracing: Tracing = Tracing()
    limits: Limits = Limits()
    tables: Tables = Tables()
    sandbox: Sandbox = Sandbox()
    packages: Packages = Packages()

    def __getitem__(self, kind: type[S]) -> S:
        """A server's own block, with its type: `call.settings[Blast].threads`."""
        for section in vars(self).values():
            if type(section) is kind:
                return section
        raise KeyError(f"{type(self).__name__} has no {kind.__name__}")
