"""Slurm, through its command-line clients: a job backend, and clearing up after pipelines."""

import math
import os
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from labrack_hpc.settings import Slurm
from labrack_shared import Job, Need, Program, Settings, Unavailable, child_environment

INSTALL = "apt install slurm-client, with the cluster's slurm.conf"
# Short, since the scheduler starts and follows no other job while it waits for Slurm.
QUERY_SECONDS = 5
SUBMIT_SECONDS = 20
QUEUE_CACHE_SECONDS = 2
RETRY_SECONDS = 15
# The shell outlasts a SIGTERM, so that the command can tidy up, and then ends what the command left
# behind. Only a cluster that tracks processes by cgroup would do that by itself.
SCRIPT = """trap : TERM
{command}
status=$?
kill -s TERM -- -$$
exit $status"""


def needed_by(setting: str) -> Need:
    """For `labrack doctor`: Slurm's clients, if a setting such as `pipelines.executor` asks."""

    def problem(settings: Settings) -> str | None:
        section, key = setting.split(".")
        wanted = getattr(getattr(settings, section), key) == "slurm"
        return Program("sbatch", INSTALL).problem(settings) if wanted else None

    return Need(f"Slurm, if {setting} is slurm", problem)


class SlurmBackend:
    """A batch job, found by its name: that is known before `sbatch` answers, and never reused."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings[Slurm]
        self._listed: set[str] | Unavailable = set()
        self._stale_at = -math.inf

    def start(self, job: Job, command: Sequence[str], env: Mapping[str, str]) -> dict[str, Any]:
        slurm = self._settings
        job.set_progress({"message": "Waiting in Slurm's queue"})
        self._stale_at = -math.inf
        reply = _run(
            *("sbatch", "--parsable", *slurm.job_options),
            *([f"--partition={slurm.queue}"] if slurm.queue else []),
            *([f"--account={slurm.account}"] if slurm.account else []),
            *(f"--job-name={_name(job)}", f"--chdir={job.folder}", "--export=ALL", "--no-requeue"),
            *(f"--output={job.log_file.name}", "--open-mode=append"),
            f"--wrap={SCRIPT.format(command=shlex.join(command))}",
            env=env,
            seconds=SUBMIT_SECONDS,
        )
        return {"slurm_job_id": reply.strip()}

    def alive(self, job: Job) -> bool:
        """One cached `squeue` answers for all jobs."""
        if time.monotonic() >= self._stale_at:
            try:
                self._listed, keep = set(_queue("%j")), QUEUE_CACHE_SECONDS
            except Unavailable as error:
                self._listed, keep = error, RETRY_SECONDS
            self._stale_at = time.monotonic() + keep
        if isinstance(self._listed, Unavailable):
            raise Unavailable(self._listed.message)
        return _name(job) in self._listed

    def terminate(self, job: Job) -> None:
        """Slurm sends SIGTERM, and SIGKILL by itself after the cluster's KillWait."""
        _run("scancel", f"--name={_name(job)}")

    def kill(self, job: Job) -> None:
        """Nothing is left to do: see `terminate` and `SCRIPT`."""


def cancel_jobs_below(folder: Path) -> None:
    """Cancel the jobs whose working folder is in `folder`."""
    jobs = (line.split(" ", 1) for line in _queue("%i %Z"))
    if ids := [job_id for job_id, place in jobs if Path(place).is_relative_to(folder)]:
        _run("scancel", *ids)


def _name(job: Job) -> str:
    return f"labrack-{job.id}"


def _queue(columns: str) -> list[str]:
    listing = _run("squeue", "--all", "--noheader", f"--user={os.getuid()}", f"--format={columns}")
    return listing.splitlines()


def _run(
    name: str, *arguments: str, env: Mapping[str, str] | None = None, seconds: float = QUERY_SECONDS
) -> str:
    try:
        done = subprocess.run(
            [Program(name, INSTALL).path(), *arguments],
            env=env or child_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"Slurm did not answer {name} within {seconds} s.") from None
    if done.returncode:
        raise Unavailable(f"Slurm refused: {' '.join(done.stderr.split())[-400:]}")
    return done.stdout
