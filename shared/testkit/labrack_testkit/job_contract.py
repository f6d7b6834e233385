"""What every job backend must do. A backend's tests subclass `JobBackendContract`."""

import os
import signal
from collections.abc import Callable
from functools import partial

import psutil
import pytest

from labrack_shared.serving import ToolServer
from labrack_shared.testing.harness import Harness, ToolUser, eventually
from labrack_shared.tools import BackendFactory
from labrack_testkit import toy_job

Start = Callable[..., Harness]


def pids_of(user: ToolUser, job_id: str) -> list[int]:
    """The toy job's own process and its child, once both run."""
    status = partial(user.call, "job_status", job_id=job_id)
    return list(eventually(lambda: status().get("progress", {}).get("pids"), 90))


def gone(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class JobBackendContract:
    backend: str
    factory: BackendFactory | None = None
    """Unset for the backend that every server has."""
    server_name = "toy"
    """The toy tool is served under this name, and so with that server's settings."""

    @pytest.fixture
    def lab_with(self, serve: Callable[..., Harness], monkeypatch: pytest.MonkeyPatch) -> Start:
        if factory := type(self).factory:
            monkeypatch.setitem(toy_job.mcp.job_backends, self.backend, factory)
        return partial(serve, ToolServer(self.server_name, toy_job))

    def test_a_quick_job_answers_like_a_tool_with_the_ids_and_no_secret(
        self, lab_with: Start, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        monkeypatch.setenv("SOME_API_KEY", "hunter2")
        user = lab_with().user("alice", "assay", team="crew")
        result = user.call("start", backend=self.backend, mode="quick", wait=True)
        assert result["length"] == 6
        assert result["ids"] == user.caller.ids
        assert "SOME_API_KEY" not in result["env"]

    def test_a_failure_keeps_its_code_and_details(self, lab_with: Start) -> None:
        alice = lab_with().user()
        failure = alice.fails("start", backend=self.backend, mode="fail", wait=True)
        assert (failure.code, failure.reply["stderr"]) == ("execution_failed", "line 1")
        assert alice.wait(failure.reply["job_id"])["state"] == "failed"

    def test_a_job_outlives_a_restart_and_leaves_no_child(self, lab_with: Start) -> None:
        alice = lab_with().user()
        job_id = alice.call("start", backend=self.backend)["job_id"]
        pids = pids_of(alice, job_id)
        alice.harness.restart()
        status = alice.call("job_status", job_id=job_id, wait_seconds=0.5)
        assert (status["state"], status["log_tail"]) == ("running", "child started\n")
        alice.files.save("go", "")
        assert alice.wait(job_id)["result"]["length"] == 6
        eventually(lambda: all(map(gone, pids)))
        assert [job["job_id"] for job in alice.call("job_list")["jobs"]] == [job_id]

    def test_a_job_whose_process_vanished_while_labrack_was_down_is_lost(
        self, lab_with: Start
    ) -> None:
        alice = lab_with().user()
        job_id = alice.call("start", backend=self.backend)["job_id"]
        leader, child = pids_of(alice, job_id)
        alice.harness.__exit__()
        os.kill(leader, signal.SIGKILL)
        alice.harness.__enter__()
        status = alice.wait(job_id)
        assert status["state"] == "lost"
        assert "without a result" in status["error"]["message"]
        eventually(lambda: gone(child))

    @pytest.mark.parametrize("mode", ["gated", "stubborn"])
    def test_a_cancel_ends_every_process(self, lab_with: Start, mode: str) -> None:
        alice = lab_with(jobs={"stop_seconds": 0.3}).user()
        job_id = alice.call("start", backend=self.backend, mode=mode)["job_id"]
        pids = pids_of(alice, job_id)
        assert alice.call("job_cancel", job_id=job_id)["state"] == "cancelled"
        eventually(lambda: all(map(gone, pids)))

    def test_a_cancelled_job_gets_to_tidy_up(self, lab_with: Start) -> None:
        alice = lab_with().user()
        job_id = alice.call("start", backend=self.backend)["job_id"]
        pids_of(alice, job_id)
        status = alice.call("job_cancel", job_id=job_id)
        assert status["state"] == "cancelled"
        assert "tidied up" in status["log_tail"]
