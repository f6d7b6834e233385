"""How Nextflow is started: its command, its configuration and its environment."""

import json
import os
from pathlib import Path
from typing import Any

import psutil

from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.settings import Pipelines, Slurm
from labrack_shared import Program, Settings, child_environment

NEXTFLOW = Program("nextflow", "scripts/install-nextflow, or Nextflow's own installer")
TRACE_FIELDS = "task_id,hash,native_id,status,exit,process,submit,realtime,%cpu,peak_rss,name"


class Launch:
    """The files of one start of Nextflow. They are outside the user's files."""

    def __init__(self, pipeline: Pipeline, run: Path, attempt: Path) -> None:
        """`run` is shared by a job and those that resume it. `attempt` is this job's alone."""
        self.pipeline, self.run, self.attempt = pipeline, run, attempt
        self.inputs = run / "inputs"
        self.work = run / "work"
        self.outputs = run / "outputs"
        self.trace = attempt / "trace.tsv"
        self.report = attempt / "report.html"
        self.console = attempt / "console.txt"

    def prepare(self, params: dict[str, Any], settings: Settings) -> list[str]:
        """Write the files that Nextflow reads, and return the command to run in `run`."""
        params_file, config = self.attempt / "params.json", self.attempt / "labrack.config"
        for stale in (self.trace, self.report):  # Of a start that labrack's restart cut short.
            stale.unlink(missing_ok=True)
        params_file.write_text(json.dumps({**params, "outdir": str(self.outputs)}))
        config.write_text(self._configuration(settings), "utf-8")
        bundled = self.pipeline.folder / "nextflow.config"
        configs = [bundled if bundled.exists() else None, config, settings[Pipelines].config]
        return [
            NEXTFLOW.path(),
            *("-log", str(self.attempt / "nextflow.log")),
            # With -C, Nextflow reads these and looks for no other.
            *(word for path in configs if path for word in ("-C", str(path))),
            *("run", str(self.pipeline.folder / "main.nf"), "-ansi-log", "false"),
            *("-params-file", str(params_file), "-work-dir", str(self.work)),
            *(("-profile", self.pipeline.profile) if self.pipeline.profile else ()),
            *(("-resume",) if self.is_resumable else ()),
        ]

    @property
    def is_resumable(self) -> bool:
        return (self.run / ".nextflow" / "history").exists()

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.run)

    def without_host_paths(self, text: str) -> str:
        for folder in (self.inputs, self.run, self.attempt, self.pipeline.folder.resolve()):
            text = text.replace(f"{folder}/", "")
        return text

    def _configuration(self, settings: Settings) -> str:
        caps, slurm = settings[Pipelines], settings[Slurm]
        cpus, memory = caps.max_cpus, caps.max_memory and int(caps.max_memory)
        options: dict[str, object] = {"process.executor": caps.executor}
        if caps.executor == "slurm":
            options |= {"process.queue": slurm.queue, "executor.account": slurm.account}
        else:
            options |= {"executor.cpus": cpus, "executor.memory": _megabytes(memory)}
            if not caps.config:
                # A task that asks for more than there is would otherwise never start.
                cpus, memory = cpus or _usable_cpus(), memory or psutil.virtual_memory().total
        time = caps.max_hours and f"{round(caps.max_hours * 3600)}s"
        limits = {"cpus": cpus, "memory": _megabytes(memory), "time": time}
        options |= {
            "process.resourceLimits": {key: cap for key, cap in limits.items() if cap} or None,
            "executor.queueSize": caps.max_tasks,
            "trace.enabled": True,
            "trace.file": str(self.trace),
            "trace.fields": TRACE_FIELDS,
            "trace.sep": "\t",
            "report.enabled": True,
            "report.file": str(self.report),
        }
        return "".join(f"{key} = {_groovy(v)}\n" for key, v in options.items() if v is not None)


def environment() -> dict[str, str]:
    # Java reads file names in the locale's encoding.
    return child_environment() | {"LC_ALL": "C.UTF-8"}


def _usable_cpus() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _megabytes(size: int | None) -> str | None:
    return f"{size // 2**20} MB" if size else None


def _groovy(value: object) -> str:
    if isinstance(value, dict):
        return "[" + ", ".join(f"{key}: {_groovy(item)}" for key, item in value.items()) + "]"
    return json.dumps(value, ensure_ascii=False).replace("$", "\\$")
