"""Real Nextflow under a site's own profiles: its cluster, its limits and its containers."""

import os
from pathlib import Path

import psutil
import pytest
from one_node_slurm import one_node_slurm
from toy_runs import save_samples, text_of

from labrack_hpc.server import server

pytestmark = pytest.mark.heavy

STEPWISE = {"name": "stepwise", "path": Path(__file__).parent / "stepwise_pipeline"}
# A test double. It notes each pull with the variables that it got, and runs tasks with no image.
SINGULARITY = """#!/bin/bash
if [ "$1" = pull ]; then
    echo "$SINGULARITY_TMPDIR $MODULEPATH $SITE_LICENCE ${OTHER_KEY:-unset}" >> "$0.pulls"
    exec touch "$3"
fi
until [[ $1 == *.img ]]; do shift; done
exec "${@:2}"
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("NXF_OFFLINE", "true")


def run(user, **params):
    """The lines that the pipeline has added to the sample's file."""
    result = user.result("pipeline_run", pipeline="stepwise", params=params)
    return text_of(user, f"{result['outdir']}/steps/one.txt").splitlines()


@pytest.mark.xdist_group("slurm")
def test_a_profile_keeps_its_executor_and_the_limits_that_labrack_does_not_set(
    serve, monkeypatch, tmp_path
):
    def line_under(profile, **caps):
        registered = [STEPWISE | {"profile": profile}]
        # On one data folder, an earlier server could start the job with its own settings.
        data_dir = tmp_path / profile.replace(",", "_")
        alice = serve(
            server, data_dir=data_dir, pipelines={"registered": registered, **caps}
        ).user()
        save_samples(alice, one="")
        return run(alice, input="samples.csv")

    with one_node_slurm(monkeypatch):
        assert line_under("cluster,limits", max_hours=1) == ["slurm 3 2048 1 long"]
        # This machine's size is no limit for a cluster's tasks.
        assert line_under("cluster,any_size") == ["slurm 12 9216000 9 long"]
        # The caps are written as `executor.cpus` and the like, under the same key as this name.
        caps = {"max_cpus": 1, "max_memory": "1GiB", "max_tasks": 5}
        assert line_under("named_cluster", **caps) == ["slurm 1 1024 9 main"]
        assert line_under("named_cluster,limits") == ["slurm 3 2048 2 main"]
        (config := tmp_path / "site.config").write_text("executor = 'slurm'\n")
        assert line_under("limits", config=config) == ["slurm 3 2048 2 main"]


def test_a_second_step_reads_the_firsts_sheet_and_reuses_its_image(serve, monkeypatch, tmp_path):
    (double := tmp_path / "bin/singularity").parent.mkdir()
    double.write_text(SINGULARITY)
    double.chmod(0o755)
    monkeypatch.setenv("PATH", str(double.parent), prepend=os.pathsep)
    monkeypatch.delenv("NXF_SINGULARITY_CACHEDIR", raising=False)
    for name in ("SINGULARITY_TMPDIR", "MODULEPATH", "SITE_LICENCE", "OTHER_KEY"):
        monkeypatch.setenv(name, name.lower())
    rules = {"extra": {"pattern": r"--\w+( --\w+)*"}}
    registered = [STEPWISE | {"profile": "singularity", "rules": rules}]
    alice = serve(server, pipelines={"registered": registered, "variables": ["SITE_*"]}).user()
    save_samples(alice, one="")

    (step,) = run(alice, input="samples.csv", outdir="first run")
    assert step.startswith(f"local {min(12, len(os.sched_getaffinity(0)))} ")
    assert text_of(alice, "first run/csv/next.csv") == "sample,reads\none,first run/steps/one.txt\n"
    second = run(alice, input="first run/csv/next.csv", extra="--gcBias --seqBias")
    assert second == [step, f"{step} --gcBias --seqBias"]
    pulls = double.with_suffix(".pulls").read_text()
    assert pulls == "singularity_tmpdir modulepath site_licence unset\n"


def test_a_local_task_is_fitted_where_the_limits_that_are_set_leave_it_too_large(serve):
    alice = serve(server, pipelines={"registered": [STEPWISE], "max_cpus": 1}).user()
    save_samples(alice, one="")
    executor, cpus, megabytes, *_ = run(alice, input="samples.csv")[0].split()
    assert (executor, cpus) == ("local", "1")
    assert 0 < int(megabytes) <= psutil.virtual_memory().total / 2**20


def test_the_reasons_for_rejecting_parameters_are_kept(serve):
    registered = [STEPWISE | {"rules": {"extra": {"values": ["--invalid"]}}}]
    alice = serve(server, pipelines={"registered": registered}).user()
    failure = alice.fails("pipeline_run", pipeline="stepwise", params={"extra": "--invalid"})
    assert "* --extra (--invalid): not with this input" in failure.message
    assert "nextflow.log" not in failure.message
