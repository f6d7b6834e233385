"""What every backend takes and provides. A box is one confined process with its children."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

MAX_LINE_BYTES = 32 << 20
# Not a whole prefix: it may be a home folder, or hold a checkout with its settings.
PREFIX_PARTS = (
    *("bin", "sbin", "lib", "lib64", "libexec", "include", "share"),
    *("fonts", "etc/fonts", "pyvenv.cfg"),
)


class Mount(NamedTuple):
    source: Path
    target: Path
    writable: bool = False


@dataclass(frozen=True)
class BoxSpec:
    """One confined process. It has no network, and no files of the users' but its mounts."""

    name: str
    """A label by which an administrator can find the box."""
    program: Sequence[str]
    """The command line of process 1."""
    environment: Mapping[str, str]
    mounts: Sequence[Mount]
    hidden: Path
    """A folder of the host's that appears empty if a mount contains it."""
    uid: int
    """Whom the program runs as if labrack is root. Otherwise it runs as labrack's user."""
    max_tmp: int
    max_memory: int
    """Only a backend with cgroups enforces this and the next two, so process 1 must as well."""
    max_processes: int
    cpus: int
    devices: Sequence[Path] = ()
    """Of the host's, such as those of GPUs."""

    def masks(self, mounts: Sequence[Mount]) -> Iterator[str]:
        """The paths in the box at which these mounts would show `hidden`."""
        for mount in mounts:
            if (hidden := self.hidden.resolve()).is_relative_to(source := mount.source.resolve()):
                yield str(mount.target / hidden.relative_to(source))


@dataclass(frozen=True)
class Box:
    """A `BoxSpec` that is running."""

    reader: asyncio.StreamReader
    """Its stdout and stderr."""
    writer: asyncio.StreamWriter
    """Its stdin."""
    destroy: Callable[[], Awaitable[None]]
    """Kill all that is in it, and wait until it is gone."""


class Backend(Protocol):
    name: str
    runs_host_programs: bool
    """A spec's program is the host's, and needs mounts. Otherwise it is in the backend's image."""
    counts_processes_by_box: bool
    """RLIMIT_NPROC counts the processes of one box, and not all those of its uid."""

    async def start(self, spec: BoxSpec) -> Box: ...

    def advice(self, problem: str) -> str:
        """What an administrator can do about a box that did not start or did not confine."""


def installation_mounts(*prefixes: Path) -> list[Mount]:
    """Read-only mounts for the programs and libraries under prefixes such as /usr or a venv."""
    roots = {root for prefix in prefixes for root in (prefix, prefix.resolve())}
    return [Mount(root / part, root / part) for root in roots for part in PREFIX_PARTS]
