"""Keeping a run from writing to lab folders, and a member from resuming it to read others'."""

import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from labrack_shared import (
    Forbidden,
    LabFolders,
    Unavailable,
    read_record,
    run_watched,
    write_record,
)
from labrack_shared.boxes.backends.bubblewrap import find_bwrap

USED_RECORD = "lab_folders.json"


def require_access(run: Path, lab: LabFolders) -> set[str]:
    """The lab folders that the run has read so far. Its tasks' folders hold what came of them."""
    used = set((read_record(run / USED_RECORD) or {}).get("names", ()))
    if not used <= lab.configured.keys():
        refusal = "That run has read a lab folder that you may not, so you cannot resume it."
        raise Forbidden(refusal, "Start a run of your own, without `resume`.")
    return used


def note_used(run: Path, names: Collection[str]) -> None:
    if names:
        write_record(run / USED_RECORD, {"names": sorted(names)})


def read_only_wrapper(roots: Collection[Path], data_dir: Path) -> list[str]:
    """The start of a command that runs a program on this machine with these folders read-only."""
    home = Path(os.environ.get("NXF_HOME") or Path.home() / ".nextflow")
    needed = (path.resolve() for path in (data_dir, home, Path(tempfile.gettempdir())))
    inside = [path for path in needed if path.exists() and not set(roots).isdisjoint(path.parents)]
    mounts = dict.fromkeys((Path("/"), *inside), "--dev-bind")
    mounts |= dict.fromkeys(roots, "--ro-bind")
    words = [word for path in sorted(mounts) for word in (mounts[path], str(path), str(path))]
    bwrap = find_bwrap()
    if not bwrap or subprocess.run([bwrap, *words, "true"], capture_output=True).returncode:
        raise Unavailable(
            "labrack's account may write to these lab files, and bubblewrap, which would keep the "
            "pipeline from that, does not run here.",
            "Ask the administrator to make them read-only for labrack or to run `labrack setup`. "
            "Or file_copy them into the session.",
        )
    return [bwrap, *words]


def run_wrapped(
    wrapper: list[str], command: list[str], check: Callable[[], object], **options: Any
) -> int:
    """As `run_watched`. bubblewrap passes no signal on, so its program is stopped from here."""
    if not wrapper:
        return run_watched(command, check, **options)
    with tempfile.TemporaryFile() as info:
        command = [*wrapper, "--info-fd", str(info.fileno()), *command]
        try:
            return run_watched(command, check, pass_fds=[info.fileno()], **options)
        except BaseException:
            info.seek(0)
            with suppress(ValueError, psutil.Error):
                program = psutil.Process(json.load(info)["child-pid"])
                program.terminate()
                program.wait(options["stop_seconds"])  # The scheduler kills what is left.
            raise
