"""A real one-node Slurm: as a job backend, under Nextflow and under transcription."""

import os
import signal

import psutil
import pytest
from one_node_slurm import one_node_slurm, slurm
from submitted_commands import SubmittedCommands, paths_of, steps_of
from synthetic_speech import WHISPER, recording, speech
from toy_runs import REGISTERED, fail_then_cancel_then_finish, hanging_task, save_samples, start

from labrack_hpc.resources import Resources
from labrack_hpc.server import server
from labrack_hpc.slurm import SlurmBackend
from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit.job_contract import JobBackendContract, gone

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("slurm")]


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.MonkeyPatch.context() as monkeypatch, one_node_slurm(monkeypatch):
        monkeypatch.setenv("NXF_OFFLINE", "true")
        yield


def queue():
    return slurm("squeue", "--noheader", "--format=%T")


class TestSlurmBackend(JobBackendContract):
    backend = "slurm"
    factory = SlurmBackend
    server_name = server.name

    def test_a_job_that_waits_in_the_queue_says_so_and_can_be_cancelled(self, lab_with):
        alice = lab_with(slurm={"queue": "closed"}).user()
        job_id = alice.call("start", backend="slurm")["job_id"]
        assert "queue" in alice.call("job_status", job_id=job_id)["progress"]["message"]
        assert "PENDING" in queue()
        why = "Waiting in Slurm's queue: PartitionDown"
        eventually(lambda: alice.call("job_status", job_id=job_id)["progress"]["message"] == why)
        assert alice.call("job_cancel", job_id=job_id)["state"] == "cancelled"
        assert "PENDING" not in queue()

    def test_a_job_that_another_replica_has_just_submitted_is_alive(self, lab_with, monkeypatch):
        monkeypatch.setattr("labrack_hpc.slurm.poll_seconds", lambda _: 60)
        alice = lab_with(slurm={"queue": "closed"}).user()
        replica = SlurmBackend(alice.harness.settings)
        for _ in range(2):
            job_id = alice.call("start", backend="slurm")["job_id"]
            jobs = Workspaces(alice.harness.settings).open(alice.caller, "read").jobs
            assert replica.alive(jobs.find(job_id))
            slurm("scancel", f"--name=labrack-{job_id}")
            jobs.find(job_id).request_cancel()
            alice.wait(job_id)

    def test_a_refusal_is_passed_on(self, lab_with):
        failure = lab_with(slurm={"queue": "absent"}).user().fails("start", backend="slurm")
        assert failure.code == "unavailable"
        assert "invalid partition" in failure.message

    def test_a_job_is_not_lost_while_slurm_cannot_be_asked(self, lab_with, tmp_path):
        alice = lab_with(slurm={"queue": "closed"}).user()
        job_id = alice.call("start", backend="slurm")["job_id"]
        (tmp_path / "empty.conf").touch()
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setenv("SLURM_CONF", str(tmp_path / "empty.conf"))
            alice.harness.restart()
            assert alice.call("job_status", job_id=job_id, wait_seconds=1)["state"] == "running"
        alice.harness.restart()
        assert alice.call("job_cancel", job_id=job_id)["state"] == "cancelled"


class TestSubmittedCommands(SubmittedCommands):
    backend = "slurm"

    def test_it_gets_what_it_asked_for_and_no_option_of_other_jobs(self, lab_with):
        slurm_settings = {"queue": "long", "job_options": ["--comment=transcription"]}
        alice = lab_with(
            {"max_gpus": 1, "slurm_options": ["--nice=7"]}, slurm=slurm_settings
        ).user()
        asked = {"cpus": 3, "memory_gb": 2, "hours": 1.5, "gpus": 1}
        reply = alice.result(
            "job_submit", command="echo $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS", **asked
        )
        assert reply["stdout"] == "0 3\n"
        given = described(alice.call("job_list")["jobs"][0]["job_id"], "%C %m %l %b %P %y %k")
        assert given == "3 1908M 1:30:00 gres:gpu:1 long 7 (null)"

    def test_slurm_gives_its_reason_for_ending_a_job(self, lab_with):
        alice = lab_with().user()
        late, cancelled = (self.waiting_job(alice, name) for name in ("late", "cancelled"))
        slurm("scancel", described(cancelled, "%i"))
        slurm("scontrol", "update", f"JobId={described(late, '%i')}", "EndTime=now+1")
        for job_id, code, reason in (
            (cancelled, "unavailable", "CANCELLED"),
            (late, "timed_out", "TIMEOUT (TimeLimit)"),
        ):
            status = alice.wait(job_id)
            assert (status["state"], status["error"]["code"]) == ("failed", code)
            assert status["error"]["message"].endswith(f"{described(job_id, '%i')}: {reason}.")
        assert {path for step in steps_of(alice) for path in paths_of(step.outputs)} == {
            "late",
            "cancelled",
        }


def test_the_shortest_time_is_not_written_as_no_limit():
    assert "--time=1" in Resources(1, 10**9, 1e-9, 0).sbatch_options()


def described(job_id, columns):
    name = f"--name=labrack-{job_id}"
    return slurm("squeue", "--noheader", "--states=all", name, f"--format={columns}")


@pytest.fixture
def alice(serve, tmp_path):
    config = tmp_path / "site.config"
    config.write_text("executor.pollInterval = '500ms'\n")
    pipelines = {"registered": [REGISTERED], "executor": "slurm", "config": config}
    caps = {"max_cpus": 2, "max_memory": "1GiB", "max_hours": 0.5}
    return serve(
        server, pipelines=pipelines | caps, slurm={"queue": "long", "account": "lab"}
    ).user()


def test_a_pipeline_fails_is_cancelled_and_finishes(alice):
    assert fail_then_cancel_then_finish(alice) == "trial campus 2 2 long\n"
    eventually(lambda: not queue())


def test_cluster_jobs_end_even_if_nextflow_is_killed(alice):
    save_samples(alice, slow="hang\n")
    job_id = start(alice, params={"input": "samples.csv"})
    task = hanging_task(alice)
    assert slurm("squeue", "--noheader", "--format=%P %a") == "long lab"
    children = psutil.Process().children(recursive=True)
    (nextflow,) = (p for p in children if p.name() == "java" and job_id in str(p.cmdline()))
    os.kill(nextflow.pid, signal.SIGKILL)
    assert alice.wait(job_id)["state"] == "failed"
    eventually(lambda: gone(task) and not queue())


def test_transcription_runs_on_the_cluster(serve):
    alice = serve(server, transcription=WHISPER | {"backend": "slurm"}).user()
    alice.files.save("note.wav", recording(speech("Please put the water on the table.")))
    assert "table" in alice.result("video_transcribe", path="note.wav")["text"].lower()
    (job,) = alice.call("job_list")["jobs"]
    assert slurm("squeue", "--noheader", "--states=all", f"--name=labrack-{job['job_id']}")
