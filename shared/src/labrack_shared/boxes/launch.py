"""What starts an interpreter: its `BoxSpec`, and the first two lines of the box's input.

Process 1 is a Python that reads the files of `inside` from the first line, so a box needs nothing
of labrack's installed. It then runs the supervisor, whose arguments are the second line.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from labrack_shared.boxes.backends.contract import (
    SYSTEM_PATH,
    Backend,
    BoxSpec,
    Mount,
    installation_mounts,
)
from labrack_shared.boxes.lab_mounts import LabMounts
from labrack_shared.capacity.work import NICE
from labrack_shared.errors import Unavailable
from labrack_shared.paths import OWN, SANDBOX_MOUNT
from labrack_shared.programs import Program, find_program
from labrack_shared.protocol import code_clients
from labrack_shared.settings import Settings
from labrack_shared.workspace.environments import MOUNT
from labrack_shared.workspace.lab_folders import LabFolders

Language = Literal["python", "r"]
CodeLanguage = Literal[Language, "bash"]
"""Python's interpreter also runs the commands of bash."""

INSIDE = "/tmp/.labrack"
WORKER_ARGUMENTS: dict[Language, tuple[str, ...]] = {
    "python": ("-B", "-s", f"{INSIDE}/python_worker.py"),
    "r": ("--vanilla", f"{INSIDE}/r_worker.R"),
}
PYTHON_WRAPPER = f"""#!/bin/sh
PYTHONPATH=${{PYTHONPATH:+$PYTHONPATH:}}{INSIDE} exec '%s' "$@"
"""
"""`python` in a box: the sandbox's own, which finds `sitecustomize` whatever PYTHONPATH is."""
BOOTSTRAP = f"""
import json, os, sys
os.makedirs("{INSIDE}/labrack_supervisor")
for name, text in json.loads(sys.stdin.buffer.readline()).items():
    with open("{INSIDE}/" + name, "w", encoding="utf-8") as file:
        file.write(text)
os.environ["SANDBOX_PYTHON_FOLDER"] = os.path.dirname(sys.executable)
os.mkdir("{INSIDE}/bin")
for name in ("python", "python3"):
    with open(os.open("{INSIDE}/bin/" + name, os.O_WRONLY | os.O_CREAT, 0o755), "w") as file:
        file.write({PYTHON_WRAPPER!r} % sys.executable)
sys.path.append("{INSIDE}")
from labrack_supervisor.main import main
sys.path.pop()
main()
"""
ENVIRONMENT = {
    "HOME": "/tmp",
    "USER": "sandbox",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "NO_COLOR": "1",
    "MPLBACKEND": "module://labrack_figures",
    "MATPLOTLIBRC": INSIDE,
    "PYTHONPATH": INSIDE,
    "PYTHONDONTWRITEBYTECODE": "1",
    "SESSION_DIR": SANDBOX_MOUNT,
}
REDRAW_FACTOR = 20
"""With the frames of its progress bars, code may print this many times `max_output`."""
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
PRINT_PATHS = "import json,sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix]))"
INSTALL_R = "run `labrack setup`, which installs R, or set sandbox.rscript"


def interpreter_for(language: CodeLanguage) -> Language:
    return "python" if language == "bash" else language


@dataclass(frozen=True)
class Additions:
    """What one box has beyond that which all have."""

    layers: Path | None = None
    """The folder of the session's packages."""
    rscript: str | None = None
    """The path in the box of an R among those."""
    devices: Sequence[Path] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    lab: LabFolders | None = None
    shared: tuple[Path, str] | None = None
    """For a reader: the shared session's folder, and what their history calls it."""
    user: str | None = None
    """Whose share of this machine it runs in."""


class Launch(NamedTuple):
    spec: BoxSpec
    lines: list[object]
    missing_folders: list[str]
    """The user's lab folders that cannot be reached."""


def plan_launch(
    backend: Backend, language: Language, folder: Path, settings: Settings, additions: Additions
) -> Launch:
    """For an interpreter that writes in `folder`. This may block."""
    sandbox, lab = settings.sandbox, additions.lab or LabFolders(settings, ())
    writable = OWN if additions.shared else SANDBOX_MOUNT
    python, rscript = sandbox.python or "python3", additions.rscript or sandbox.rscript
    environment = ENVIRONMENT | dict.fromkeys(THREAD_VARIABLES, str(sandbox.cpus))
    environment["SESSION_OUTPUT_DIR"] = writable
    mounts, programs = [Mount(folder, Path(writable), writable=True)], []
    mounts += [Mount(additions.shared[0], Path(SANDBOX_MOUNT))] if additions.shared else []
    mounts += [Mount(p, p) for p in sandbox.read_only_paths if p.resolve() not in lab.hidden]
    mounts += [Mount(additions.layers, Path(MOUNT))] if additions.layers else []
    if backend.runs_host_programs:
        python, *prefixes = _python_paths(sandbox.python)
        search_path = [os.path.dirname(python)]
        # Python's box has R too, if there is one, for the commands that start it.
        if not additions.rscript and (language == "r" or find_program(rscript)):
            rscript = os.path.realpath(Program(rscript, INSTALL_R).path())
            search_path.append(os.path.dirname(rscript))
            prefixes.append(os.path.dirname(search_path[-1]))
        environment["PATH"] = ":".join([*search_path, SYSTEM_PATH])
        programs = installation_mounts(*map(Path, prefixes))
    in_lab = LabMounts(lab, mounts + programs, backend.makes_links)
    spec = BoxSpec(
        name=folder.name,
        program=[python, "-B", "-I", "-S", "-c", BOOTSTRAP],
        environment={**environment, **additions.variables},
        mounts=mounts + programs + in_lab.mounts,
        links=in_lab.links,
        hidden=lab.hidden,
        uid=settings.files.uid,
        max_tmp=int(sandbox.max_tmp),
        max_memory=sandbox.max_memory,
        max_processes=sandbox.max_processes,
        cpus=sandbox.cpus,
        devices=additions.devices,
        user=additions.user,
    )
    supervisor_arguments = {
        "folder": SANDBOX_MOUNT,
        "writable": writable,
        "lab": in_lab.for_supervisor(programs),
        "shared": {SANDBOX_MOUNT: additions.shared[1]} if additions.shared else {},
        "command": [python if language == "python" else rscript, *WORKER_ARGUMENTS[language]],
        "rlimits": {
            # Not RLIMIT_AS, which also counts what libraries reserve and never use.
            "RLIMIT_DATA": sandbox.max_memory,
            "RLIMIT_FSIZE": sandbox.max_file_size,
            "RLIMIT_CORE": 0,
            "RLIMIT_NOFILE": 4096,
            **({"RLIMIT_NPROC": sandbox.max_processes} if backend.counts_processes_by_box else {}),
        },
        "nice": NICE,
        "max_memory": sandbox.max_memory,
        "max_processes": sandbox.max_processes,
        "max_output": REDRAW_FACTOR * sandbox.max_output,
    }
    return Launch(spec, [_inside_files(), supervisor_arguments], in_lab.missing)


@cache
def _python_paths(configured: str | None) -> list[str]:
    """The executable, its environment, and the installation that the environment is from."""
    if configured is None:
        return [sys.executable, sys.prefix, sys.base_prefix]
    python = os.path.abspath(find_program(configured) or configured)
    try:
        printed = subprocess.check_output([python, "-I", "-c", PRINT_PATHS], env={}, timeout=30)
        return list(json.loads(printed))
    except (OSError, ValueError, subprocess.SubprocessError):
        raise Unavailable(
            f"{python} is not a working Python.", "Correct the setting sandbox.python."
        ) from None


@cache
def _inside_files() -> dict[str, str]:
    inside = Path(__file__).with_name("inside")
    sources = [*inside.rglob("*.py"), *inside.glob("*.R"), inside / "matplotlibrc"]
    own = {str(path.relative_to(inside)): path.read_text("utf-8") for path in sources}
    return own | {name: code_clients.source_of(name) for name in code_clients.NAMES}
