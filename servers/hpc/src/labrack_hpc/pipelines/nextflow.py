"""How Nextflow is started: its files and its command."""

import json
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from labrack_hpc.pipelines import configuration
from labrack_hpc.pipelines.catalog import Pipeline
from labrack_hpc.pipelines.environment import environment
from labrack_hpc.pipelines.lab_paths import Roots, links_folder, without_links_folder, without_roots
from labrack_hpc.settings import Pipelines
from labrack_shared import Program, Settings

NEXTFLOW = Program("nextflow", "run `labrack setup`, or Nextflow's own installer")
MAY_NAME_EXECUTOR = re.compile(rb"(?<![.\w])executor\s*=|includeConfig")
MAY_ENABLE_CONTAINERS = re.compile(
    "|".join([*configuration.MOUNT_OPTIONS, "includeConfig"]).encode()
)
NAMED_EXECUTOR = re.compile(r"^executor = '([\w-]+)'$", re.MULTILINE)
CONFIG_SECONDS = 120


class Launch:
    """The files of one start of Nextflow. They are outside the user's files."""

    def __init__(self, pipeline: Pipeline, run: Path, attempt: Path) -> None:
        """`run` is shared by a job and those that resume it. `attempt` is this job's alone."""
        self.pipeline, self.run, self.attempt = pipeline, run, attempt
        self.inputs = run / "inputs"
        self.lab_links = links_folder(self.inputs)
        self.work = run / "work"
        self.outputs = run / "outputs"
        self.trace = attempt / "trace.tsv"
        self.report = attempt / "report.html"
        self.console = attempt / "console.txt"
        self.fitted: configuration.Limits = {}
        """The limits that this machine has turned out to need."""
        self.lab_roots: Roots = {}
        """The lab folders that the run reads."""
        self.has_lab_folder = False
        """Whether one of its inputs there is a folder."""
        self.wrapper: list[str] = []
        """The command that keeps Nextflow from writing there, where permissions do not."""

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
        site = settings[Pipelines].config
        overrides.write_text(text + self._executor_name([own], settings), "utf-8")
        configs = [defaults, own if own.exists() else None, overrides, site]
        may_name = site and site.exists() and MAY_NAME_EXECUTOR.search(site.read_bytes())
        if may_name and (name := self._executor_name([own, site], settings)):
            erased = re.findall(r"(?m)^executor\..*\n", text)
            configs.append(restated := self.attempt / "executor.config")
            restated.write_text("".join([*erased, name]), "utf-8")
        if self.lab_roots:
            sources = [own, site] if self.has_lab_folder else []
            flat = self._flat_config(sources, MAY_ENABLE_CONTAINERS, settings)
            configs.append(mounts := self.attempt / "lab.config")
            mounts.write_text(configuration.lab_mounts(self.lab_roots.values(), flat), "utf-8")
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

    def _executor_name(self, files: Sequence[Path | None], settings: Settings) -> str:
        """A plain `executor = 'slurm'` in its long form.

        The plain one and any `executor.` option erase each other, and Nextflow 24.10 cannot submit
        to a cluster with it.
        """
        named = NAMED_EXECUTOR.search(self._flat_config(files, MAY_NAME_EXECUTOR, settings))
        return f"executor.name = '{named[1]}'\n" if named else ""

    def _flat_config(
        self, files: Sequence[Path | None], sign: re.Pattern[bytes], settings: Settings
    ) -> str:
        """What the files set, if one holds the `sign` of what is sought.

        Only Nextflow can read its configuration. If that fails, the run will say why.
        """
        configs = [path for path in files if path and path.exists()]
        if not any(sign.search(config.read_bytes()) for config in configs):
            return ""
        command = [
            *(NEXTFLOW.path(), "-log", str(self.attempt / "config.log")),
            *(word for path in configs for word in ("-C", str(path))),
            *("config", "-flat", str(self.pipeline.folder)),
            *(("-profile", self.pipeline.profile) if self.pipeline.profile else ()),
        ]
        with suppress(subprocess.TimeoutExpired):
            return subprocess.run(
                command,
                cwd=self.attempt,
                env=environment(settings),
                capture_output=True,
                timeout=CONFIG_SECONDS,
            ).stdout.decode(errors="replace")
        return ""

    @property
    def is_resumable(self) -> bool:
        return (self.run / ".nextflow" / "history").exists()

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.run)

    def without_lab_roots(self, text: str) -> str:
        return without_roots(text, self.lab_roots, self.run) if self.lab_roots else text

    def without_host_paths(self, text: str) -> str:
        text = without_links_folder(self.without_lab_roots(text), self.lab_links)
        for folder in (self.inputs, self.run, self.attempt, self.pipeline.folder.resolve()):
            text = text.replace(f"{folder}/", "")
        return text
