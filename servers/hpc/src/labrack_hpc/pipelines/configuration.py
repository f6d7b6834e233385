"""The configuration files that labrack gives Nextflow.

Nextflow merges its files in order, key by key: `defaults`, the pipeline's own with its profiles,
`overrides`, the administrator's, and `lab_mounts`.
"""

import json
import os
import re
import shlex
from collections.abc import Collection
from pathlib import Path

import psutil

from labrack_hpc.settings import Pipelines, Slurm
from labrack_shared import Settings

TRACE_FIELDS = "task_id,hash,native_id,status,exit,process,submit,realtime,%cpu,peak_rss,name"
TOO_LARGE = re.compile(r"requirement exceeds available \w+ -- req: .*; avail: ([\d.]+)( \w?B)?")
MOUNT_OPTIONS = {"docker": "-v", "podman": "-v", "singularity": "-B", "apptainer": "-B"}

Limits = dict[str, int | str]


def defaults() -> str:
    """Fit local tasks to the machine, since one that asks for more than there is never starts.

    Any other `resourceLimits` replaces this closure whole. `limit_that_fits` is for that case.
    """
    machine = {"cpus": _usable_cpus(), "memory": _megabytes(psutil.virtual_memory().total)}
    return f"process.resourceLimits = {{ task.executor == 'local' ? {_groovy(machine)} : [:] }}\n"


def limit_that_fits(error: str) -> Limits:
    """If the local executor has refused a task as too large, the limit under which it starts."""
    match = TOO_LARGE.search(error)
    if match and match[2]:  # Nextflow rounds the size to one decimal, perhaps upwards.
        return {"memory": f"{float(match[1]) - 0.05:.2f}{match[2]}"}
    return {"cpus": int(float(match[1]))} if match else {}


def overrides(settings: Settings, fitted: Limits, trace: Path, report: Path) -> str:
    """What the administrator has set, and the files by which labrack follows the run."""
    caps, slurm = settings[Pipelines], settings[Slurm]
    cpus, memory = caps.max_cpus, _megabytes(caps.max_memory)
    options: dict[str, object] = {"process.executor": caps.executor}
    if caps.executor == "slurm":
        options |= {"process.queue": slurm.queue, "executor.account": slurm.account}
    else:  # Only the local executor reads these.
        options |= {"executor.cpus": cpus, "executor.memory": memory}
    time = caps.max_hours and f"{round(caps.max_hours * 3600)}s"
    limits = {"cpus": cpus, "memory": memory, "time": time, **fitted}
    options |= {
        "process.resourceLimits": {key: cap for key, cap in limits.items() if cap} or None,
        "executor.queueSize": caps.max_tasks,
        "trace.enabled": True,
        "trace.file": str(trace),
        "trace.fields": TRACE_FIELDS,
        "trace.sep": "\t",
        "report.enabled": True,
        "report.file": str(report),
    }
    return "".join(f"{key} = {_groovy(v)}\n" for key, v in options.items() if v is not None)


def lab_mounts(roots: Collection[Path], so_far: str) -> str:
    """Containers get their inputs read-only.

    Nextflow mounts where an input is, but not where the links in a folder lead. So the lab folders
    are added to the options of the engine that `so_far`, from `nextflow config -flat`, enables.
    """
    lines = [f"{engine}.writableInputMounts = false" for engine in MOUNT_OPTIONS]
    for engine, option in MOUNT_OPTIONS.items():
        if re.search(rf"(?m)^{engine}\.enabled = true$", so_far):
            given = re.search(rf"(?m)^{engine}\.runOptions = ('.*')$", so_far)
            mounts = "".join(f" {option} {shlex.quote(f'{root}:{root}:ro')}" for root in roots)
            start = f"{given[1]} + " if given else ""
            lines.append(f"{engine}.runOptions = {start}{_groovy(mounts)}")
    return "".join(f"{line}\n" for line in lines)


def _usable_cpus() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _megabytes(size: int | None) -> str | None:
    return f"{size // 2**20} MB" if size else None


def _groovy(value: object) -> str:
    if isinstance(value, dict):
        return "[" + ", ".join(f"{key}: {_groovy(item)}" for key, item in value.items()) + "]"
    return json.dumps(value, ensure_ascii=False).replace("$", "\\$")
