import os
import signal
import time
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest
import toy_tools

from labrack_shared import LocalBackend
from labrack_shared.serving import ToolServer
from labrack_shared.testing import eventually
from labrack_shared.workspace.jobs import JobSpec
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit import toy_job
from labrack_testkit.job_contract import JobBackendContract, gone, pids_of


class TestLocalBackend(JobBackendContract):
    backend = "local"


def state(user, job_id):
    return user.call("job_status", job_id=job_id)["state"]


def test_the_cap_holds_for_each_user_over_all_servers(serve, toy_server):
    limits = {"max_running": 1, "max_queued": 2}
    first = serve(toy_server, jobs=limits)
    alice, bob = first.user("alice"), first.user("bob")
    elsewhere = serve(ToolServer("other", toy_tools), jobs=limits).user("alice")
    running = alice.call("start")
    second, third = elsewhere.call("start", mode="quick"), elsewhere.call("start", mode="quick")
    assert [job["state"] for job in (running, second, third)] == ["running", "queued", "queued"]
    assert alice.fails("start").code == "limit_exceeded"
    assert bob.call("start", mode="quick", wait=True)["length"] == 6
    assert state(alice, second["job_id"]) == "queued"

    cancelled = alice.call("job_cancel", job_id=third["job_id"])
    assert cancelled["state"] == "cancelled"
    assert "started_at" not in cancelled
    alice.files.save("go", "")
    assert alice.wait(second["job_id"])["state"] == "succeeded"


def test_a_bug_in_a_job_shows_no_traceback(alice):
    failure = alice.fails("start", mode="bug")
    assert failure.code == "internal_error"
    assert "/secret" not in str(failure.reply)


def test_a_retry_with_the_same_key_finds_the_same_job(alice):
    job_id = alice.call("start", key="k")["job_id"]
    assert alice.call("start", key="k")["job_id"] == job_id
    assert alice.call("job_cancel", job_id=job_id)["state"] == "cancelled"
    assert alice.call("start", mode="quick", key="k")["job_id"] != job_id


def test_jobs_are_private_to_their_user(harness, alice):
    job_id, bob = alice.call("start", mode="quick")["job_id"], harness.user("bob")
    assert bob.call("job_list")["jobs"] == alice.call("job_list", session="other")["jobs"] == []
    assert bob.fails("job_status", job_id=job_id).code == "not_found"
    assert bob.fails("job_cancel", job_id=job_id).code == "not_found"
    reach = f"../../{alice.caller.mcp_session_id}/jobs/{job_id}"
    assert bob.fails("job_status", job_id=reach).code == "not_found"


def test_deleting_a_session_cancels_its_jobs_but_closing_it_does_not(alice):
    job_id = alice.call("start")["job_id"]
    pids = pids_of(alice, job_id)
    assert alice.call("session_close")["unfinished_jobs"] == [job_id]
    assert state(alice, job_id) == "running"
    alice.call("session_close", delete_files=True)
    eventually(lambda: all(map(gone, pids)))
    assert alice.call("job_list")["jobs"] == []


class TestSlowCalls:
    @pytest.fixture
    def harness(self, serve, toy_server):
        return serve(toy_server, jobs={"after_seconds": 0.2})

    def test_go_on_as_a_job(self, alice):
        job_id = alice.call("slow_in_thread")["job_id"]
        assert eventually(lambda: alice.call("job_status", job_id=job_id).get("progress"))
        alice.files.save("go", "")
        assert alice.wait(job_id)["result"] == {"answer": 42}
        assert alice.raw("job_status", job_id=job_id).content[1].type == "image"

    @pytest.mark.parametrize("tool", ["slow_in_thread", "slow_coroutine"])
    def test_can_be_cancelled(self, alice, tool):
        job_id = alice.call(tool)["job_id"]
        alice.call("job_cancel", job_id=job_id)
        assert alice.wait(job_id)["state"] == "cancelled"

    def test_are_lost_with_their_server(self, harness, alice):
        job_id = alice.call("slow_in_thread")["job_id"]
        harness.restart()
        assert alice.wait(job_id)["state"] == "lost"

    def test_keep_their_id_when_they_ask_for_a_process(self, harness, alice):
        job_id = alice.call("slow_then_job", mode="gated")["job_id"]
        alice.files.save("ready", "")
        pids_of(alice, job_id)
        harness.restart()
        alice.files.save("go", "")
        assert alice.wait(job_id)["result"]["length"] == 6
        assert [job["job_id"] for job in alice.call("job_list")["jobs"]] == [job_id]
        (step,) = alice.call("file_read", path="prepared", history=True)["steps"]
        assert (step["tool"], step["job_id"]) == ("slow_then_job", job_id)
        assert ends(harness) == [(job_id, "slow_then_job", "ok")]

    def test_can_be_cancelled_in_that_process(self, alice):
        job_id = alice.call("slow_then_job", mode="gated")["job_id"]
        alice.files.save("ready", "")
        pids = pids_of(alice, job_id)
        alice.call("job_cancel", job_id=job_id)
        assert alice.wait(job_id)["state"] == "cancelled"
        eventually(lambda: all(map(gone, pids)))

    def test_share_the_result_of_a_job_with_the_same_key(self, serve, toy_server):
        alice = serve(toy_server, jobs={"after_seconds": 0.2, "max_running": 1}).user()
        ids = [alice.call("slow_then_job", mode="gated", key="k")["job_id"] for _ in range(2)]
        alice.files.save("ready", "")
        statuses = partial(map, lambda job_id: alice.call("job_status", job_id=job_id), ids)
        eventually(lambda: all("progress" in status for status in statuses()))
        assert [status["state"] for status in statuses()] == ["running", "running"]
        alice.files.save("go", "")
        last = [alice.wait(job_id) for job_id in ids]
        assert [status["result"]["length"] for status in last] == [6, 6]
        # The work was done once.
        assert len({(status["started_at"], status["log_tail"]) for status in last}) == 1
        assert len(list(alice.harness.settings.data_dir.glob("sessions/*/jobs/*/log"))) == 1

    @pytest.mark.parametrize("cancelled", [0, 1])
    def test_stop_the_job_that_they_share(self, alice, cancelled):
        ids = [alice.call("slow_then_job", mode="gated", key="k")["job_id"] for _ in range(2)]
        alice.files.save("ready", "")
        pids, _ = (pids_of(alice, job_id) for job_id in ids)
        alice.call("job_cancel", job_id=ids[cancelled])
        assert [alice.wait(job_id)["state"] for job_id in ids] == ["cancelled", "cancelled"]
        eventually(lambda: all(map(gone, pids)))

    def test_give_the_result_of_an_ended_job_that_they_name(self, alice):
        earlier = alice.wait(alice.call("start", mode="quick")["job_id"])
        job_id = alice.call("slow_then_job", done_by=earlier["job_id"])["job_id"]
        alice.files.save("ready", "")
        assert alice.wait(job_id)["result"] == earlier["result"]


def ends(harness):
    found = []
    Workspaces(harness.settings).unaudited_jobs.report(found.append)
    return [(end.job_id, end.tool, end.outcome) for end in found]


class TestEndsForTheAudit:
    def test_each_is_reported_once_it_has_come_and_only_once(self, harness, alice):
        running = alice.call("start", key="k")["job_id"]
        assert alice.call("start", key="k")["job_id"] == running
        failed = alice.call("start", mode="fail")["job_id"]
        alice.wait(failed)
        assert ends(harness) == [(failed, "start", "execution_failed")]
        alice.call("job_cancel", job_id=running)
        assert ends(harness) == [(running, "start", "cancelled")]
        assert ends(harness) == []

    def test_a_job_that_ends_within_its_call_has_none(self, harness, alice):
        alice.fails("start", mode="fail", wait=True)
        assert ends(harness) == []

    def test_a_job_has_one_if_its_server_died_while_its_call_waited(self, harness, alice):
        workspaces = Workspaces(harness.settings)
        harness.__exit__()
        # What such a server leaves: an active job that no caller was told of.
        spec = JobSpec("start", "toy", alice.caller, toy_job.start("quick", wait=True), time.time())
        job = workspaces.open(alice.caller, "write").jobs.create(spec)
        workspaces.active_jobs.add(job)
        harness.__enter__()
        alice.wait(job.id)
        assert ends(harness) == [(job.id, "start", "ok")]

    def test_one_outlasts_its_session(self, harness, alice):
        job_id = alice.call("start", mode="quick")["job_id"]
        alice.wait(job_id)
        alice.call("session_close", delete_files=True)
        assert ends(harness) == [(job_id, "start", "ok")]

    @pytest.mark.parametrize("delete_session", [False, True])
    def test_a_damaged_record_holds_up_nothing_else(self, harness, alice, delete_session, caplog):
        damaged, whole = (alice.call("start", mode="quick")["job_id"] for _ in range(2))
        alice.wait(damaged)
        alice.wait(whole)
        (entry,) = (harness.settings.data_dir / "unaudited_jobs").glob(f"*.{damaged}")
        entry.write_text('{"format": 1, "job_')
        if delete_session:
            alice.call("session_close", delete_files=True)
        assert ends(harness) == [(whole, "start", "ok")]
        assert ends(harness) == []
        assert caplog.text.count("record is damaged") == 1


def test_the_pid_of_a_job_on_another_host_or_in_another_container_gets_no_signal(tmp_path):
    job = SimpleNamespace(folder=tmp_path, alive_file=tmp_path / "alive", log_file=tmp_path / "log")
    backend = LocalBackend()
    job.handle = backend.start(job, ["/bin/sleep", "60"], {}) | {"pid_space": "elsewhere"}
    backend.terminate(job)
    backend.kill(job)
    with suppress(ProcessLookupError):
        os.kill(job.handle["pid"], signal.SIGUSR1)
    assert os.waitpid(job.handle["pid"], 0)[1] == signal.SIGUSR1
