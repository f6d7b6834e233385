"""`job_submit` on this machine. test_slurm.py runs the same on a cluster."""

import pytest
from submitted_commands import SubmittedCommands, steps_of

from labrack_hpc.slurm import poll_seconds

TAKE_100_MB = "python -c 'import time; x = bytes([1]) * 10**8; time.sleep(99)'"


@pytest.mark.as_root
class TestOnThisMachine(SubmittedCommands):
    backend = "local"

    def test_a_command_that_fails_is_a_job_that_fails_with_all_its_output(self, lab_with):
        alice = lab_with(sandbox={"max_output": "1kB"}).user()
        failure = alice.fails("job_submit", command="seq 5000; hmmsearch")
        result = failure.reply["result"]
        assert (failure.reply["state"], result["exit_code"]) == ("failed", 127)
        assert result["stdout"].endswith("\n5000\n")
        assert '["conda:hmmer"]' in result["notes"][0]
        (step,) = steps_of(alice)
        assert (step.state, step.error) == ("failed", "The command exited with code 127.")
        with alice.files.open_text(step.outputs[0].path) as whole:
            assert whole.read().split() == [str(n) for n in range(1, 5001)]

    @pytest.mark.parametrize(
        ("command", "asked", "message"),
        [
            ("sleep 100", {"hours": 0.0001}, "time limit of 0.0001 hours"),
            (f"{TAKE_100_MB} & {TAKE_100_MB} & wait", {"memory_gb": 0.2}, "limit of 200.0 MB"),
            ("python -c 'bytes([1]) * 10**9'", {"memory_gb": 0.2}, "memory limit is 200.0 MB"),
            ("head -c 30M /dev/zero > big; sleep 100", {}, "past your quota"),
        ],
    )
    def test_a_limit_ends_it(self, lab_with, command, asked, message):
        alice = lab_with(files={"quota": "20MB"}).user()
        assert message in alice.fails("job_submit", command=command, **asked).message

    @pytest.mark.heavy
    def test_it_gives_way_when_memory_is_full(self, lab_with):
        alice = lab_with(sandbox={"total_memory": "200MB"}).user()
        failure = alice.fails("job_submit", command=f"{TAKE_100_MB} & {TAKE_100_MB} & wait")
        assert "furthest over your share" in failure.message

    def test_a_request_past_a_cap_is_refused_at_once(self, lab_with):
        alice = lab_with({"max_gpus": 2}).user()
        for asked, cap in (
            ({"cpus": 9}, "8 CPUs"),
            ({"memory_gb": 17}, "16.0 GB"),
            ({"hours": 169}, "168 hours"),
            ({"gpus": 1}, "0 GPUs"),
        ):
            assert cap in alice.fails("job_submit", command="true", **asked).message
        assert alice.fails("job_submit", command=" ").code == "invalid_input"
        assert alice.call("job_list")["jobs"] == []


def test_slurm_is_asked_less_often_as_time_goes_by():
    assert [poll_seconds(quiet) for quiet in (0, 120, 86400)] == [2, 30, 60]
