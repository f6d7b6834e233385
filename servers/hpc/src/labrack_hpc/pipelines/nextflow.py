"""How Nextflow is started: its files and its command."""

import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from labrack_hpc.pipelines import configuration
from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.pipelines.environment import environment
from labrack_hpc.settings import Pipelines
from labrack_shared import Program, Settings

NEXTFLOW = Program("nextflow", "scripts/install-nextflow, or Nextflow's own installer")
MAY_NAME_EXECUTOR = re.compile(rb"(?<![.\w])executor\s*=|includeConfig")
NAMED_EXECUTOR = re.compile(r"^executor = '([\w-]+)'$", re.MULTILINE)
CONFIG_SECONDS = 120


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
        self.fitted: configuration.Limits = {}
        """The limits that this machine has turned out to need."""

    def prepare(self, params: dict[str, Any], settings: Settings) -> list[str]:
        """Write the files that Nextflow reads, and return the command to run in `run`."""
        params_file = self.attempt / "params.json"
        defaults, overrides = self.attempt / "defaults.config", self.attempt / "labrack.config"
        for stale in (self.trace, self.report):  # Of this job's earlier start.
            stale.unlink(missing_ok=True)
        params_file.write_text(json.dumps({**params, "outdir": str(self.outputs)}))
        defaults.write_text(configuration.defaults(), "utf-8")
        text = configuration.overrides(settings, self.fitted, self.trace, self.report)
        own = self.pipeline.folder / "nextflow.config"
        # Any `executor.` option would erase a plain `executor = 'slurm'`, so say that again.
        may_erase = not settings[Pipelines].executor and re.search(r"(?m)^executor\.", text)
        if may_erase and (name := self._named_executor(own, settings)):
            text += f"executor.name = '{name}'\n"
        overrides.write_text(text, "utf-8")
        configs = [defaults, own if own.exists() else None, overrides, settings[Pipelines].config]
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

    def _named_executor(self, config: Path, settings: Settings) -> str | None:
        """Only Nextflow can read its configuration. If that fails, the run will say why."""
        if not (config.exists() and MAY_NAME_EXECUTOR.search(config.read_bytes())):
            return None
        command = [
            *(NEXTFLOW.path(), "-log", str(self.attempt / "config.log"), "-C", str(config)),
            *("config", "-flat", str(self.pipeline.folder)),
            *(("-profile", self.pipeline.profile) if self.pipeline.profile else ()),
        ]
        with suppress(subprocess.TimeoutExpired):
            printed = subprocess.run(
                command,
                cwd=self.attempt,
                env=environment(settings),
                capture_output=True,
                timeout=CONFIG_SECONDS,
            ).stdout
            if named := NAMED_EXECUTOR.search(printed.decode(errors="replace")):
                return named[1]
        return None

    @property
    def is_resumable(self) -> bool:
        return (self.run / ".nextflow" / "history").exists()

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.run)

    def without_host_paths(self, text: str) -> str:
        for folder in (self.inputs, self.run, self.attempt, self.pipeline.folder.resolve()):
            text = text.replace(f"{folder}/", "")
        return text
