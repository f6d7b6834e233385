"""Boxes made of Linux namespaces, by bubblewrap."""

import asyncio
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from labrack_shared.boxes.backends import contract
from labrack_shared.boxes.backends.child import Child
from labrack_shared.boxes.backends.contract import Box, BoxSpec, Mount
from labrack_shared.capacity.work import NICE, demote
from labrack_shared.programs import Program, find_program, version_of

BWRAP = Program("bwrap", "run `labrack setup`, which installs bubblewrap")
OWN_BWRAP = Path(sys.prefix, "share/bubblewrap/bin/bwrap")
"""Where `labrack setup` puts one if the system's is too old."""
OLDEST = (0, 8)
"""Earlier ones can neither limit /tmp nor keep code from making user namespaces."""
SETPRIV = Program("setpriv", "apt install util-linux")
SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/var/cache/fontconfig"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts", "/etc/R", "/etc/matplotlibrc"),
)
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
SUPERVISOR_NICE = NICE - 4
"""Process 1 must get the CPU before the code whose limits it keeps."""


class Bubblewrap:
    name = "bubblewrap"
    runs_host_programs = True
    makes_links = True
    counts_processes_by_box = True  # The kernel counts them for each user namespace.

    def __init__(self, apparmor_switch: Path = APPARMOR_SWITCH) -> None:
        self._apparmor_switch = apparmor_switch

    async def start(self, spec: BoxSpec) -> Box:
        bwrap, *arguments = await asyncio.to_thread(_command, spec)
        held, release = os.pipe()
        with ExitStack() as until_demoted:
            for descriptor in (held, release):
                until_demoted.callback(os.close, descriptor)
            # It starts no process until it has read to the end of these further arguments.
            child = await Child.start([bwrap, "--args", str(held), *arguments], held)
            try:
                await asyncio.to_thread(demote, child.pid, spec.user, SUPERVISOR_NICE)
            except BaseException:
                await child.destroy()
                raise
        return Box(child.reader, child.writer, child.destroy, child.pid)

    def advice(self, problem: str) -> str:
        otherwise = "Or set sandbox.backend to docker. See docs/hosting/sandbox.md."
        if "Unknown option" in problem:
            return f"Run `labrack setup`, which installs bubblewrap 0.8 or later. {otherwise}"
        if "execvp" in problem or "Fatal Python error" in problem:
            return (
                "Every user must be able to read the Python environment itself (chmod -R a+rX); "
                "add any folder that it links to to sandbox.read_only_paths."
            )
        if "bwrap:" not in problem:
            return f"Check sandbox.python and sandbox.read_only_paths. {otherwise}"
        if is_restricted(self._apparmor_switch):
            return (
                f"Ubuntu restricts user namespaces (kernel.{APPARMOR_SWITCH.name}). Run `labrack "
                f"setup`, which offers an AppArmor profile that allows them for bwrap. {otherwise}"
            )
        return (
            "Allow unprivileged user namespaces (the sysctls user.max_user_namespaces and "
            "kernel.unprivileged_userns_clone; on Ubuntu, an AppArmor profile for bwrap). In a "
            "container, run as an ordinary user, with a seccomp profile that allows them and "
            f"with systempaths=unconfined. {otherwise}"
        )


def find_bwrap() -> str | None:
    """The system's, which gets its updates and its AppArmor profile, unless that is too old."""
    system = find_program(BWRAP.name)
    if OWN_BWRAP.exists() and (not system or is_too_old(system)):
        return str(OWN_BWRAP)
    return system


def is_too_old(bwrap: str) -> bool:
    version = tuple(map(int, re.findall(r"\d+", version_of(bwrap) or "")))
    return () < version < OLDEST


def is_restricted(apparmor_switch: Path = APPARMOR_SWITCH) -> bool:
    """Whether only programs with an AppArmor profile may make user namespaces."""
    with suppress(OSError):
        return apparmor_switch.read_text().strip() == "1"
    return False


def _command(spec: BoxSpec) -> list[str]:
    bwrap, as_root = find_bwrap() or BWRAP.path(), os.geteuid() == 0
    tmpfs = ("--size", str(spec.max_tmp), "--tmpfs")
    mounts = _all_mounts(spec)
    binds = list(_bind_arguments(mounts, {*spec.masks(mounts)}))
    # The second bwrap takes each mount with all within it, where its user may have no way in.
    outermost = [m.target for m in mounts if not any(o.target in m.target.parents for o in mounts)]
    again = [m._replace(source=m.target) for m in mounts if m.target in outermost or m.writable]
    inner_binds = list(_bind_arguments(again, set())) if as_root else binds
    links = list(_link_arguments(Path(spec.program[0]), mounts))
    more_links = [word for at, to in spec.links.items() for word in _symlink(at, to)]
    devices = [word for path in map(str, spec.devices) for word in ("--dev-bind", path, path)]
    arguments = [
        *("--unshare-all", "--unshare-user", "--disable-userns", "--as-pid-1"),
        *("--die-with-parent", "--cap-drop", "ALL", "--hostname", "sandbox"),
        *(word for variable in spec.environment.items() for word in ("--setenv", *variable)),
        *("--proc", "/proc", "--dev", "/dev", *tmpfs, "/dev/shm", *tmpfs, "/tmp"),
        *(*inner_binds, *links, *more_links, *devices),
        # There code could undo its OOM score and its priority. But CUDA needs to write there.
        *(() if spec.devices else ("--remount-ro", "/proc")),
        *("--remount-ro", "/dev", "--remount-ro", "/", "--", *spec.program),
    ]
    if not as_root:
        return [bwrap, *arguments]
    # A box made by root would keep root's access to files, and escape the process limit. But
    # another user cannot reach the data folder, or a Python under /root. So root first mounts
    # just those folders where anyone can reach them, and then changes to the other user.
    return [
        *(bwrap, "--die-with-parent", "--bind", "/proc", "/proc", "--dev", "/dev", "--dir", "/tmp"),
        *(*binds, *links, *devices),
        *("--ro-bind", bwrap, "/bwrap", "--ro-bind", SETPRIV.path(), "/setpriv", "--"),
        *("/setpriv", f"--reuid={spec.uid}", f"--regid={spec.uid}", "--clear-groups"),
        *("/bwrap", *arguments),
    ]


def _all_mounts(spec: BoxSpec) -> list[Mount]:
    """The system's and the spec's, outermost first, without those that would add nothing."""
    system = [Mount(path, path) for path in map(Path, SYSTEM)]
    system += contract.installation_mounts(Path("/usr"), Path("/usr/local"))
    mounts: list[Mount] = []
    for mount in sorted({*system, *spec.mounts}, key=lambda mount: mount.target):
        is_masked = any(map(mount.source.is_relative_to, spec.hidden))
        is_new = _is_missing(mount.source, [] if is_masked else mounts)
        if mount.writable or mount.source != mount.target or is_new:
            mounts.append(mount)
    return mounts


def _is_missing(path: Path, mounts: list[Mount]) -> bool:
    """Whether the host has this path, and the box would lack it."""
    return path.exists() and not any(path.is_relative_to(mount.target) for mount in mounts)


def _bind_arguments(mounts: list[Mount], masks: set[Path]) -> Iterator[str]:
    """Outermost first, since a mask may hold a mount as well as lie in one."""
    steps = [
        (target, (*_parents(target), "--bind" if writable else "--ro-bind", str(source)))
        for source, target, writable in mounts
    ]
    steps += [(at, ("--tmpfs",)) for at in masks]
    for at, words in sorted(steps, key=lambda step: step[0]):
        yield from (*words, str(at))
    for at in masks:
        yield from ("--remount-ro", str(at))


def _link_arguments(link: Path, mounts: list[Mount]) -> Iterator[str]:
    """A program may be a chain of links, some of them in folders that are not mounted."""
    while link.is_symlink():
        link = Path(os.path.normpath(link.parent / link.readlink()))
        if _is_missing(link, mounts):
            yield from _symlink(link, link.resolve())


def _symlink(at: Path, to: Path) -> tuple[str, ...]:
    return (*_parents(at), "--symlink", str(to), str(at))


def _parents(path: Path) -> tuple[str, ...]:
    # By default, bubblewrap lets only their owner enter the folders that it makes above a mount.
    return ("--perms", "0755", "--dir", str(path.parent))
