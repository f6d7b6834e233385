"""Slurm, through its command-line clients: a job backend, and clearing up after pipelines."""

import math
import os
import re
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from labrack_hpc.resources import Resources
from labrack_hpc.settings import Commands, Slurm
from labrack_shared import (
    Job,
    LabrackError,
    LimitExceeded,
    Need,
    Program,
    Settings,
    TimedOut,
    Unavailable,
    child_environment,
)

INSTALL = "apt install slurm-client, with the cluster's slurm.conf"
# Short, since the scheduler starts and follows no other job while it waits for Slurm.
QUERY_SECONDS = 5
SUBMIT_SECONDS = 20
SHORTEST_POLL_SECONDS, LONGEST_POLL_SECONDS = 2, 60
POLL_SHARE = 0.25
"""Of the time since a job was last submitted or cancelled. A job reports its own result at once."""
RETRY_SECONDS = 15
WAITING = "Waiting in Slurm's queue"
STATES = {
    "TIMEOUT": (TimedOut, "Ask for more time."),
    "OUT_OF_MEMORY": (LimitExceeded, "Ask for more memory."),
}
# What slurmstepd leaves in the log, for when the controller has forgotten the job.
STATES_IN_LOG = {
    r"CANCELLED AT \S+ DUE TO TIME LIMIT": "TIMEOUT",
    r"Detected \d+ oom.kill event": "OUT_OF_MEMORY",
    r"CANCELLED AT \S+ DUE TO PREEMPTION": "PREEMPTED",
    r"CANCELLED AT \S+ DUE TO NODE FAILURE": "NODE_FAIL",
    r"CANCELLED AT \S+ \*\*\*": "CANCELLED",
}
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
        self._settings, self._commands = settings[Slurm], settings[Commands]
        self._listed: dict[str, str] | Unavailable = {}
        """Why each job waits, by its name."""
        self._followed: set[str] = set()
        self._expect_change()

    def _expect_change(self) -> None:
        self._stale_at, self._changed_at = -math.inf, time.monotonic()

    def start(self, job: Job, command: Sequence[str], env: Mapping[str, str]) -> dict[str, Any]:
        slurm = self._settings
        job.set_progress({"message": WAITING})
        self._expect_change()
        reply = _run(
            *("sbatch", "--parsable"),
            *([f"--partition={slurm.queue}"] if slurm.queue else []),
            *([f"--account={slurm.account}"] if slurm.account else []),
            *self._options_of(job),
            *(f"--job-name={_name(job)}", f"--chdir={job.folder}", "--export=ALL", "--no-requeue"),
            *(f"--output={job.log_file.name}", "--open-mode=append"),
            f"--wrap={SCRIPT.format(command=shlex.join(command))}",
            env=env,
            seconds=SUBMIT_SECONDS,
        )
        return {"slurm_job_id": reply.strip()}

    def _options_of(self, job: Job) -> list[str]:
        if resources := job.spec.request.arguments.get("resources"):
            return [*self._commands.slurm_options, *Resources(**resources).sbatch_options()]
        return self._settings.job_options

    def alive(self, job: Job) -> bool:
        """One cached `squeue` answers for all jobs."""
        name = _name(job)
        if name not in self._followed:
            self._followed.add(name)
            # Another replica of the server may have submitted it since the last answer.
            if isinstance(self._listed, dict) and name not in self._listed:
                self._expect_change()
        if time.monotonic() >= self._stale_at:
            try:
                self._listed = dict(line.partition(" ")[::2] for line in _queue("%j %r"))
                keep = poll_seconds(time.monotonic() - self._changed_at)
            except Unavailable as error:
                self._listed, keep = error, RETRY_SECONDS
            self._stale_at = time.monotonic() + keep
        if isinstance(self._listed, Unavailable):
            raise Unavailable(self._listed.message)
        if name not in self._listed:
            self._followed.remove(name)
            return False
        _show_why_it_waits(job, self._listed[name])
        return True

    def terminate(self, job: Job) -> None:
        """Slurm sends SIGTERM, and SIGKILL by itself after the cluster's KillWait."""
        _run("scancel", f"--name={_name(job)}")
        self._expect_change()

    def kill(self, job: Job) -> None:
        """Nothing is left to do: see `terminate` and `SCRIPT`."""

    def end_reason(self, job: Job) -> LabrackError | None:
        listed = "".join(_queue("%T %r", "--states=all", f"--name={_name(job)}")[:1])
        state, _, reason = listed.partition(" ")
        if state in ("", "COMPLETED", "FAILED"):
            log = job.log_tail()[0]
            state = next((s for line, s in STATES_IN_LOG.items() if re.search(line, log)), "")
        if not state:
            return None
        kind, next_step = STATES.get(state, (Unavailable, "Start it again."))
        why = f"{state} ({reason})" if reason not in ("", "None") else state
        return kind(f"Slurm ended its job {job.handle.get('slurm_job_id')}: {why}.", next_step)


def poll_seconds(quiet_seconds: float) -> float:
    return min(max(POLL_SHARE * quiet_seconds, SHORTEST_POLL_SECONDS), LONGEST_POLL_SECONDS)


def cancel_jobs_below(folder: Path) -> None:
    """Cancel the jobs whose working folder is in `folder`."""
    jobs = (line.split(" ", 1) for line in _queue("%i %Z"))
    if ids := [job_id for job_id, place in jobs if Path(place).is_relative_to(folder)]:
        _run("scancel", *ids)


def _show_why_it_waits(job: Job, reason: str) -> None:
    """Slurm accepts a job that can never start, such as one past its partition's time limit."""
    if reason not in ("", "None"):
        shown, message = (job.progress or {}).get("message", ""), f"{WAITING}: {reason}"
        if shown.startswith(WAITING) and shown != message:
            job.set_progress({"message": message})


def _name(job: Job) -> str:
    return f"labrack-{job.id}"


def _queue(columns: str, *more: str) -> list[str]:
    options = ("--all", "--noheader", f"--user={os.getuid()}", f"--format={columns}")
    listing = _run("squeue", *options, *more)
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
