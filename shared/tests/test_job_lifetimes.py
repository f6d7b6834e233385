"""What a job reads, and what becomes of running work at a close or a restart."""

import hashlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import queued_tools

from labrack_shared import file_history
from labrack_shared.jobs import scheduler
from labrack_shared.serving import ToolServer
from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces
from labrack_testkit.job_contract import gone


@pytest.fixture
def start(serve, toy_server):
    return lambda **settings: serve(ToolServer("toy", queued_tools), **settings).user()


def session_of(user):
    return Workspaces(user.harness.settings).open(user.caller, "read").session


def write(user, **contents):
    for name, content in contents.items():
        user.result("file_write", path=f"in/{name}", content=content)


def kept_files(user):
    data = user.harness.settings.data_dir
    return [*data.glob("sessions/*/jobs/*/inputs"), *data.glob("sessions/*/staging/*")]


class TestInputs:
    @pytest.fixture
    def alice(self, start):
        """Her jobs stay queued until the file `go` exists."""
        alice = start(jobs={"after_seconds": 0.3, "max_running": 1})
        alice.call("occupy")
        return alice

    def test_are_as_they_were_submitted(self, alice):
        contents = {name: f"first {name}" for name in ("replaced", "deleted", "renamed", "held")}
        write(alice, **contents)
        folder = alice.files.root / "in"
        with (folder / "held").open("a") as held:
            job_id = alice.call("collect", folder="in")["job_id"]
            eventually(lambda: alice.call("job_status", job_id=job_id)["state"] == "queued")
            held.write(" and more")
        write(alice, replaced="second", later="later")
        alice.result("file_delete", path="in/deleted")
        (folder / "renamed").rename(folder.parent / "elsewhere")
        alice.files.save("go", "")

        expected = {f"in/{name}": content for name, content in contents.items()}
        assert alice.wait(job_id)["result"]["before"] == expected | {"in/later": "later"}
        step, *earlier = file_history(session_of(alice), "collected").steps
        makers = {maker.number: maker.arguments["path"] for maker in earlier}
        assert len(step.inputs) == 5
        for file in step.inputs:
            content = expected.get(file.path, "later").encode()
            assert file.sha256 == hashlib.sha256(content).hexdigest()
            assert makers[file.made_by] == file.path
        eventually(lambda: not kept_files(alice))

    def test_can_be_all_that_a_job_sees_beside_its_own_changes(self, alice):
        write(alice, rewrite="old", remove="old", **{"deep/er": "old"})
        job_id = alice.call("collect", folder="in", files="only_submitted")["job_id"]
        eventually(lambda: alice.call("job_status", job_id=job_id)["state"] == "queued")
        alice.result("file_delete", path="in")
        write(alice, remove="new", later="new", deep="now a file")
        alice.files.save("go", "")
        result = alice.wait(job_id)["result"]
        assert result["before"] == dict.fromkeys(("in/deep/er", "in/remove", "in/rewrite"), "old")
        own = dict.fromkeys(("in/new/made", "in/rewrite"), "the job's")
        assert result["after"] == {"in/deep/er": "old"} | own

    def test_fail_the_job_if_changed_from_outside_labrack(self, alice):
        write(alice, a="first")
        job_id = alice.call("collect", folder="in")["job_id"]
        eventually(lambda: alice.call("job_status", job_id=job_id)["state"] == "queued")
        (alice.files.root / "in/a").write_text("second")
        alice.files.save("go", "")
        assert "changed in place" in alice.wait(job_id)["error"]["message"]

    def test_that_the_call_wrote_are_its_outputs_even_if_the_job_never_runs(self, alice):
        job_id = alice.call("prepare_and_collect")["job_id"]
        eventually(lambda: alice.call("job_status", job_id=job_id)["state"] == "queued")
        alice.call("job_cancel", job_id=job_id)
        alice.wait(job_id)
        (step,) = file_history(session_of(alice), "in/prepared").steps
        assert (step.tool, step.state, step.job_id) == ("prepare_and_collect", "cancelled", job_id)

    def test_decide_whether_a_key_finds_the_same_job(self, alice, start):
        patient = start(jobs={"max_running": 1})  # None of its calls becomes a job of its own.

        def submit(content):
            write(patient, a=content)
            return patient.call("collect", folder="in", key="k")["job_id"]

        first, again, changed = map(submit, ("one", "one", "two"))
        assert first == again != changed
        for job_id in (first, changed):
            assert patient.call("job_cancel", job_id=job_id)["state"] == "cancelled"
        eventually(lambda: not kept_files(alice))


class TestClosing:
    def test_spares_a_call_and_then_removes_its_temporary_files(self, start):
        alice = start()
        with ThreadPoolExecutor() as threads:
            running = threads.submit(alice.call, "occupy")
            eventually(lambda: alice.files.exists("started"))
            files, cache = alice.files, session_of(alice).temporary("cache")
            assert alice.call("session_close")["unfinished_jobs"] == []
            files.save("go", "")
            assert running.result() == {"temporary": "kept"}
        assert not cache.exists()
        assert session_of(alice).marker.generation() is None

    def test_a_session_with_a_running_call_is_not_idle(self, start):
        alice = start(sessions={"idle_seconds": 0.2})
        with ThreadPoolExecutor() as threads:
            running = threads.submit(alice.call, "occupy")
            eventually(lambda: session_of(alice).files.exists("started"))
            generation, other = session_of(alice).marker.generation(), alice.in_session("other")
            other.call("file_list")
            eventually(lambda: session_of(other).marker.generation() is None)
            assert session_of(alice).marker.generation() == generation is not None
            alice.files.save("go", "")
            assert running.result() == {"temporary": "kept"}

    def test_deleting_stops_a_call_that_is_no_job_yet(self, start):
        alice = start()
        with ThreadPoolExecutor() as threads:
            running = threads.submit(alice.fails, "occupy")
            eventually(lambda: alice.files.exists("started"))
            alice.call("session_close", delete_files=True)
            assert running.result().code == "cancelled"
        assert not session_of(alice).exists


def attempt(user, job_id, number):
    """The process that makes that attempt, once it does."""

    def pid():
        progress = user.call("job_status", job_id=job_id).get("progress", {})
        return progress.get("message") == f"attempt {number}" and progress["pid"]

    return eventually(pid, 90)


class TestRestarts:
    @pytest.fixture
    def alice(self, start):
        return start(jobs={"after_seconds": 0.1})

    def test_a_slow_call_starts_again_under_its_id(self, alice):
        job_id = alice.call("count_attempts", label="µ")["job_id"]
        attempt(alice, job_id, 1)
        alice.harness.restart()
        attempt(alice, job_id, 2)
        alice.files.save("go", "")
        status = alice.wait(job_id)
        assert status["result"] == {"attempts": 2, "label": "µ", "user": "alice"}
        assert "restarted" in status["log_tail"]
        step = file_history(session_of(alice), "done").steps[0]
        assert (step.state, step.job_id) == ("succeeded", job_id)
        ends = []
        Workspaces(alice.harness.settings).unaudited_jobs.report(ends.append)
        assert [(end.job_id, end.outcome) for end in ends] == [(job_id, "ok")]

    def test_it_can_then_be_cancelled(self, alice):
        job_id = alice.call("count_attempts", label="")["job_id"]
        attempt(alice, job_id, 1)
        alice.harness.restart()
        attempt(alice, job_id, 2)
        alice.call("job_cancel", job_id=job_id)
        assert alice.wait(job_id)["state"] == "cancelled"

    def test_attempts_are_bounded_and_a_lost_job_says_why(self, alice):
        once = alice.call("occupy")["job_id"]
        job_id = alice.call("count_attempts", label="")["job_id"]
        for number in range(1, 5):
            attempt(alice, job_id, number)
            alice.harness.restart()
        for lost in map(alice.wait, (once, job_id)):
            assert lost["state"] == "lost"
            assert "labrack was restarted" in lost["error"]["message"]
            assert "memory" not in lost["error"]["message"]

    @pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
    def test_a_process_that_ended_with_labrack_starts_again(self, alice, how):
        job_id = alice.call("count_attempts_in_job")["job_id"]
        pid = attempt(alice, job_id, 1)
        os.kill(pid, how)  # A moment before its server, as when a container stops.
        eventually(lambda: gone(pid))
        alice.harness.restart()
        attempt(alice, job_id, 2)
        alice.files.save("go", "")
        assert alice.wait(job_id)["result"]["attempts"] == 2
        assert file_history(session_of(alice), "done").steps[0].state == "succeeded"

    def test_one_that_is_killed_while_labrack_runs_does_not(self, alice, monkeypatch):
        monkeypatch.setattr(scheduler, "SHUTDOWN_SECONDS", 0)
        job_id = alice.call("count_attempts_in_job")["job_id"]
        os.kill(attempt(alice, job_id, 1), signal.SIGKILL)
        assert "killed" in alice.wait(job_id)["error"]["message"]


def test_a_job_gives_way_when_memory_is_full_and_says_why(start):
    failure = start(sandbox={"total_memory": "150MB"}).fails("grow_in_job", megabytes=150)
    assert failure.code == "limit_exceeded"
    assert "furthest over your share" in failure.message
