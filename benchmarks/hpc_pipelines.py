"""What labrack adds to a Nextflow run, and how fast `job_status` is at 10,000 tasks."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmark_targets import finish, report
from lab import Lab

from labrack_hpc.pipelines import nextflow
from labrack_hpc.pipelines.catalog import SHIPPED, Pipeline
from labrack_hpc.pipelines.environment import environment
from labrack_hpc.settings import HpcSettings

PAIRS = 3
TASKS = 10_000
FASTA = ">synthetic\nACGTTGCA\n"
# Real tasks, traced like any other, that run inside Nextflow instead of in a shell each.
MANY_TASKS = f"""
process NOTHING {{
    input:
    val number

    exec:
    number + 1
}}

workflow {{
    NOTHING(channel.of(1..{TASKS}))
}}
"""


def bare_seconds(folder):
    """The very command that labrack runs, with its configuration."""
    pipeline = Pipeline("sequence_stats", SHIPPED / "sequence_stats", {})
    launch = nextflow.Launch(pipeline, folder, folder)
    launch.inputs.mkdir(parents=True)
    (launch.inputs / "a.fa").write_text(FASTA)
    params = {"input": str(launch.inputs / "a.fa"), "python": sys.executable}
    settings = HpcSettings(data_dir=folder / "data")
    command, variables = launch.prepare(params, settings), environment(settings)
    began = time.monotonic()
    subprocess.run(command, cwd=folder, env=variables, check=True, capture_output=True)
    return time.monotonic() - began


def labrack_seconds(user, data_dir):
    """From the call to its result, and how much of that lay before and after Nextflow's run."""
    user.put("a.fa", FASTA)
    began = time.monotonic()
    user.result("pipeline_run", pipeline="sequence_stats", params={"input": "a.fa"})
    seconds = time.monotonic() - began
    started, ended = (
        max(path.stat().st_mtime for path in data_dir.glob(f"sessions/*/jobs/*/work/{name}"))
        for name in ("labrack.config", "nextflow.log")
    )
    return seconds, seconds - (ended - started)


def status_milliseconds(user):
    """Each call's time, from when the run has nine tenths of its tasks done to after its end."""
    job_id = user.call("pipeline_run", pipeline="many")["job_id"]
    times, after_the_end = [], 0
    while after_the_end < 50:
        began = time.monotonic()
        status = user.call("job_status", job_id=job_id)
        if status.get("progress", {}).get("tasks", {}).get("done", 0) >= 0.9 * TASKS:
            times.append(1000 * (time.monotonic() - began))
        if status["state"] in ("queued", "running"):
            time.sleep(0.2)
        else:
            after_the_end += 1
    assert status["result"]["tasks"]["done"] == TASKS, status
    return times


def main(folder):
    many = folder / "many"
    many.mkdir()
    (many / "main.nf").write_text(MANY_TASKS)
    (many / "nextflow_schema.json").write_text(json.dumps({"type": "object"}))
    # With tasks this short and only two slots, Nextflow 24.10.0 can stall with both slots free.
    (many / "nextflow.config").write_text("executor.cpus = 1000\n")
    config = {"pipelines": {"registered": [{"name": "many", "path": str(many)}]}}
    with Lab(folder / "lab", config, env={"NXF_OFFLINE": "true"}) as lab:
        alice = lab.user("alice")
        pairs = [
            (bare_seconds(folder / f"bare{n}"), *labrack_seconds(alice, lab.data_dir))
            for n in range(PAIRS)
        ]
        bare, through, outside = (statistics.median(times) for times in zip(*pairs, strict=True))
        report(
            f"sequence_stats: bare {bare:.1f} s, through labrack {through:.1f} s: "
            f"{through - bare:+.1f} s (medians of {PAIRS}; target: at most +2 s)",
            through - bare <= 2,
        )
        print(f"of that, before Nextflow's start and after its last line of log: {outside:.1f} s")
        times = status_milliseconds(alice)
        report(
            f"job_status at {TASKS} tasks: median {statistics.median(times):.0f} ms, "
            f"95th percentile {statistics.quantiles(times, n=20)[-1]:.0f} ms (target: 100 ms)",
            statistics.median(times) <= 100,
        )


if __name__ == "__main__":
    subprocess.run(["scripts/install-nextflow"], check=True)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
    finish()
