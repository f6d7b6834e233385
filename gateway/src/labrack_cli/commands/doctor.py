"""`labrack doctor`."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from labrack_cli.installers import setup_command
from labrack_cli.options import DEFAULT_INSTALLATION, Installation
from labrack_cli.supervisor import local_servers, server_command
from labrack_gateway.settings import GatewaySettings
from labrack_shared.capacity.monitor import CapacityMonitor
from labrack_shared.errors import ConfigError
from labrack_shared.formatting import format_bytes
from labrack_shared.paths import LAB
from labrack_shared.settings import LabFolder

CHECK_SECONDS = 120


def doctor(*, installation: Installation = DEFAULT_INSTALLATION) -> None:
    """Say what is missing on this machine, and which tools that affects.

    It ends with status 1 if anything is missing.
    """
    settings = installation.settings()
    names = local_servers(settings)
    with ThreadPoolExecutor() as pool:
        reports = pool.map(partial(_needs_of, settings, installation.config), names)
    folders = [_lab_folder(folder, settings.files.uid) for folder in settings.files.folders]
    own = [_data_folder(settings.data_dir), *folders]
    sections = [("gateway", own), *zip(names, reports, strict=True)]
    console = Console(soft_wrap=True)
    for name, needs in sections:
        console.print(Text(name, "bold"))
        for need in needs:
            if need["problem"]:
                console.print(Text.assemble(("  missing ", "red"), need["name"]))
                console.print(Text(f"          {need['problem']}"))
                console.print(Text(f"          Affects: {', '.join(need['tools'])}"))
            else:
                console.print(Text.assemble(("  ok      ", "green"), need["name"]))
    memory, cpu = CapacityMonitor(settings).describe()
    console.print(Text("users' work", "bold"))
    for fact in (f"it may take {format_bytes(memory)} of memory", f"CPU is shared by {cpu}"):
        console.print(Text.assemble(("  ok      ", "green"), fact))
    problems = [need["problem"] for _, needs in sections for need in needs if need["problem"]]
    if any("`labrack setup`" in problem for problem in problems):
        console.print(Text(f"\nTo install what is missing, run: {setup_command()}"))
    if problems:
        sys.exit(1)


def _needs_of(settings: GatewaySettings, config: Path | None, name: str) -> list[dict[str, Any]]:
    """Each server knows what its own tools need."""
    try:
        command = [*server_command(name, settings, config), "--check"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=CHECK_SECONDS)
        if done.returncode == 0:
            needs: list[dict[str, Any]] = json.loads(done.stdout)
            return needs
        problem = f"It does not start: {done.stderr.strip().rpartition(os.linesep)[2]}"
    except (ConfigError, subprocess.TimeoutExpired) as error:
        problem = str(error)
    return [{"name": f"the {name} server", "problem": problem, "tools": ["all of its tools"]}]


def _data_folder(folder: Path) -> dict[str, Any]:
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    problem = None if writable else f"{nearest} is not a writable folder: pass another --data-dir."
    return {"name": f"the data folder {folder}", "problem": problem, "tools": ["every tool"]}


def _lab_folder(folder: LabFolder, uid: int) -> dict[str, Any]:
    problem, tools = None, f"every tool that reads {LAB}/{folder.name}"
    try:
        os.scandir(folder.path).close()
        os.stat(f"{folder.path}/.")  # Listing a folder takes one right, and entering it another.
    except OSError as error:
        problem = f"{error.strerror}: mount it, or let this user read it."
    if not problem and os.geteuid() == 0 and not _can_read(uid, folder.path):
        problem = f"Users' code runs as uid {uid}, which cannot read it: give that uid access."
        tools = f"code and commands that read {LAB}/{folder.name}"
    name = f"the lab folder {folder.name}, at {folder.path}"
    return {"name": name, "problem": problem, "tools": [tools]}


def _can_read(uid: int, folder: Path) -> bool:
    """From within, since root mounts it for that user, who needs no way to it."""
    test = ["/bin/sh", "-c", "test -r . && test -x ."]
    return not subprocess.run(test, cwd=folder, user=uid, group=uid, extra_groups=[]).returncode
