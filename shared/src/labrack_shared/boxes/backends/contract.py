"""What every backend takes and provides. A box is one confined process with its children."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

MAX_LINE_BYTES = 32 << 20
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
"""Where a box finds this machine's programs, after the folders of its Python and its R."""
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
    hidden: Sequence[Path]
    """Folders of the host's, by their real paths, that appear empty where a mount contains them."""
    uid: int
    """Whom the program runs as if labrack is root. Otherwise it runs as labrack's user."""
    max_tmp: int
    max_memory: int
    """Only a backend with cgroups enforces this and the next two, so process 1 must as well."""
    max_processes: int
    cpus: int
    devices: Sequence[Path] = ()
    """Of the host's, such as those of GPUs."""
    links: Mapping[Path, Path] = field(default_factory=dict)
    """Symbolic links, each with where it leads, for a backend that `makes_links`."""
    user: str | None = None
    """Whose share of the CPU it runs in."""

    def masks(self, mounts: Sequence[Mount]) -> Iterator[Path]:
        """The paths in the box at which these mounts would show what is `hidden`."""
        for mount in mounts:
            source = Path(os.path.realpath(mount.source))
            inside = [path for path in self.hidden if path.is_relative_to(source)]
            for path in filter(os.path.isdir, inside):
                if not any(other in path.parents for other in inside):
                    yield mount.target / path.relative_to(source)


@dataclass(frozen=True)
class Box:
    """A `BoxSpec` that is running."""

    reader: asyncio.StreamReader
    """Its stdout and stderr."""
    writer: asyncio.StreamWriter
    """Its stdin."""
    destroy: Callable[[], Awaitable[None]]
    """Kill all that is in it, and wait until it is gone."""
    pid: int | None = None
    """Of its first process, if that is a child of ours."""
    set_weight: Callable[[float], None] | None = None
    """Otherwise: gives it this part of a user's share of the CPU. It may block."""


class Backend(Protocol):
    name: str
    runs_host_programs: bool
    """A spec's program is the host's, and needs mounts. Otherwise it is in the backend's image."""
    makes_links: bool
    counts_processes_by_box: bool
    """RLIMIT_NPROC counts the processes of one box, and not all those of its uid."""

    async def start(self, spec: BoxSpec) -> Box: ...

    def advice(self, problem: str) -> str:
        """What an administrator can do about a box that did not start or did not confine."""


def installation_mounts(*prefixes: Path) -> list[Mount]:
    """Read-only mounts for the programs and libraries under prefixes such as /usr or a venv."""
    roots = {root for prefix in prefixes for root in (prefix, prefix.resolve())}
    return [Mount(root / part, root / part) for root in roots for part in PREFIX_PARTS]
