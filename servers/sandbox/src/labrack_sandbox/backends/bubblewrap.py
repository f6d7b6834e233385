"""Sandboxes made of Linux namespaces, by bubblewrap."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from labrack_sandbox.backends.contract import BOOTSTRAP, MAX_LINE_BYTES, Box, Language
from labrack_shared.errors import Unavailable
from labrack_shared.paths import SANDBOX_MOUNT
from labrack_shared.programs import Program, find_program
from labrack_shared.settings import Settings

BWRAP = Program("bwrap", "apt install bubblewrap")
SETPRIV = Program("setpriv", "apt install util-linux")
INSTALL_R = "apt install r-base-core r-cran-jsonlite r-cran-ggplot2, or set sandbox.rscript"

SYSTEM = (
    *("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/var/cache/fontconfig"),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/fonts", "/etc/R", "/etc/matplotlibrc"),
)
SYSTEM_PREFIXES = (Path("/usr"), Path("/usr/local"))
# Not a whole prefix: it may be a home folder, or hold a checkout with its settings.
PREFIX_PARTS = (
    *("bin", "sbin", "lib", "lib64", "libexec", "include", "share"),
    *("fonts", "etc/fonts", "pyvenv.cfg"),
)
ASK_PREFIXES = "import json,sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix]))"
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
EXIT_SECONDS = 0.5


class Bubblewrap:
    name = "bubblewrap"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._limits = settings.sandbox

    async def start(self, language: Language, folder: Path) -> Box:
        command, program = await asyncio.to_thread(self._command, language, folder)
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={},  # --clearenv would leave ours readable in /proc.
            cwd="/",
            start_new_session=True,
            limit=MAX_LINE_BYTES,
        )
        assert process.stdin and process.stdout
        # The kernel counts these for each user namespace, and so for each sandbox.
        rlimits = {"RLIMIT_NPROC": self._limits.max_processes}
        return Box(process.stdout, process.stdin, partial(_destroy, process), program, rlimits)

    def advice(self, problem: str) -> str:
        otherwise = "Or set sandbox.backend to docker. See docs/hosting/sandbox.md."
        if "Unknown option" in problem:
            return f"Install bubblewrap 0.8 or later. {otherwise}"
        if "execvp" in problem or "Fatal Python error" in problem:
            return (
                "Every user must be able to read the Python environment itself (chmod -R a+rX); "
                "add any folder that it links to to sandbox.read_only_paths."
            )
        if "bwrap:" not in problem:
            return f"Check sandbox.python and sandbox.read_only_paths. {otherwise}"
        with suppress(OSError):
            if APPARMOR_SWITCH.read_text().strip() == "1":
                return (
                    "Ubuntu restricts user namespaces: give /usr/bin/bwrap an AppArmor profile "
                    f"with the rule `userns,`, or set the sysctl kernel.{APPARMOR_SWITCH.name} "
                    f"to 0. {otherwise}"
                )
        return (
            "Allow unprivileged user namespaces (the sysctls user.max_user_namespaces and "
            "kernel.unprivileged_userns_clone; on Ubuntu, an AppArmor profile for bwrap). In a "
            "container, run as an ordinary user, with a seccomp profile that allows them and "
            f"with systempaths=unconfined. {otherwise}"
        )

    def _command(self, language: Language, folder: Path) -> tuple[list[str], str]:
        python, *prefixes = self._python
        programs = [python]
        if language == "r":
            programs.append(Path(Program(self._limits.rscript, INSTALL_R).path()).resolve())
            prefixes.append(programs[-1].parent.parent)
        view = list(self._view(programs, prefixes))
        path = [*(str(program.parent) for program in programs), "/usr/local/bin:/usr/bin:/bin"]
        tmpfs = ("--size", str(int(self._limits.max_tmp)), "--tmpfs")
        bwrap, as_root = BWRAP.path(), os.geteuid() == 0
        command = [
            *(bwrap, "--unshare-all", "--unshare-user", "--disable-userns", "--as-pid-1"),
            *("--die-with-parent", "--cap-drop", "ALL", "--hostname", "sandbox"),
            *("--setenv", "PATH", ":".join(path), "--proc", "/proc", "--dev", "/dev"),
            *(*tmpfs, "/dev/shm", *tmpfs, "/tmp", *view),
            *("--bind", SANDBOX_MOUNT if as_root else str(folder), SANDBOX_MOUNT),
            *("--remount-ro", "/dev", "--remount-ro", "/", "--", str(python), *BOOTSTRAP),
        ]
        if as_root:
            # Root's sandbox would keep root's access to files, and escape the process limit. But
            # another user cannot reach the data folder, or a Python under /root. So root first
            # lays out just those folders where anyone can reach them, and then steps down.
            uid, setpriv = self._settings.files.uid, SETPRIV.path()
            command = [
                *(bwrap, "--die-with-parent", "--bind", "/proc", "/proc", "--dev", "/dev"),
                *("--dir", "/tmp", *view, "--bind", str(folder), SANDBOX_MOUNT),
                *("--ro-bind", bwrap, "/bwrap", "--ro-bind", setpriv, "/setpriv", "--"),
                *("/setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "/bwrap"),
                *command[1:],
            ]
        return command, str(programs[-1])

    def _view(self, programs: list[Path], prefixes: list[Path]) -> Iterator[str]:
        """Arguments that show the system and the interpreters, read-only, where they are."""
        wanted = {*map(Path, SYSTEM), *self._limits.read_only_paths}
        for prefix in (*SYSTEM_PREFIXES, *prefixes):
            wanted |= {root / part for root in (prefix, prefix.resolve()) for part in PREFIX_PARTS}
        shown: list[Path] = []

        def is_new(path: Path) -> bool:
            return path.exists() and not any(path.is_relative_to(other) for other in shown)

        for path in filter(is_new, sorted(wanted)):
            shown.append(path)
            yield from (*_parents(path), "--ro-bind", str(path), str(path))
        for link in programs:
            while link.is_symlink():
                link = Path(os.path.normpath(link.parent / link.readlink()))
                if is_new(link):
                    yield from (*_parents(link), "--symlink", str(link.resolve()), str(link))
        data = self._settings.data_dir.resolve()
        for path in shown:
            if data.is_relative_to(path.resolve()):
                hidden = str(path / data.relative_to(path.resolve()))
                yield from ("--tmpfs", hidden, "--remount-ro", hidden)

    @cached_property
    def _python(self) -> list[Path]:
        """The interpreter, its environment, and the installation that the environment is from."""
        if self._limits.python is None:
            return [Path(sys.executable), Path(sys.prefix), Path(sys.base_prefix)]
        python = os.path.abspath(find_program(self._limits.python) or self._limits.python)
        try:
            answer = subprocess.check_output([python, "-I", "-c", ASK_PREFIXES], env={}, timeout=30)
            return [Path(path) for path in json.loads(answer)]
        except (OSError, ValueError, subprocess.SubprocessError):
            raise Unavailable(
                f"{python} is not a working Python.", "Correct the setting sandbox.python."
            ) from None


def _parents(path: Path) -> tuple[str, ...]:
    # Left to itself, bubblewrap makes the folders above a mount for their owner alone.
    return ("--perms", "0755", "--dir", str(path.parent))


async def _destroy(process: asyncio.subprocess.Process) -> None:
    assert process.stdin
    process.stdin.close()
    try:
        # Left to exit in order, each process is reaped by its parent.
        await asyncio.wait_for(process.wait(), EXIT_SECONDS)
    except TimeoutError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
