"""Code that has become a job needs one of its user's places, and only while it runs."""

import errno
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sandbox_backends import harness, new_user, python

from labrack_shared import Job
from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces

COUNT = """
import os, time
for tick in range(6000):
    if os.path.exists("go"): break
    print(tick, flush=True)
    time.sleep(0.02)
"done"
"""
FOR_A_PLACE = "For one of its user's running jobs to end."


@pytest.fixture(scope="module")
def server(backend, tmp_path_factory):
    jobs = {"after_seconds": 0.4, "max_running": 2}
    with harness(tmp_path_factory.mktemp("places"), backend, jobs=jobs) as running:
        yield running


def status(user, job_id):
    return user.call("job_status", job_id=job_id)


def start(user, **options):
    python(user, "kept = 5")
    return user.call("run_python", code=COUNT, **options)["job_id"]


def test_code_past_the_cap_is_paused_until_a_place_is_free(server):
    user = new_user(server)
    sessions = [user.in_session(name) for name in "abcd"]
    ids = [start(session) for session in sessions]
    assert [status(user, job)["state"] for job in ids] == ["running"] * 2 + ["queued"] * 2
    assert status(user, ids[2])["waiting"] == FOR_A_PLACE

    def log_stands_still(job):
        before = eventually(lambda: status(user, job).get("log_tail"))
        time.sleep(1.2)
        return status(user, job)["log_tail"] == before

    eventually(lambda: log_stands_still(ids[2]))
    user.call("job_cancel", job_id=ids[3])
    assert "The variables are kept" in user.wait(ids[3])["error"]["message"]
    sessions[0].files.save("go", "")
    eventually(lambda: status(user, ids[2])["state"] == "running")
    for session, job in zip(sessions[:3], ids, strict=False):
        session.files.save("go", "")
        assert user.wait(job)["result"]["value"] == "'done'"
    assert "paused" in user.wait(ids[2])["result"]["waited"]
    assert python(sessions[3], "kept")["value"] == "5"


def test_cells_that_wait_behind_another_hold_no_place(server):
    user = new_user(server)
    first = start(user)
    behind = [user.call("run_python", code=f"kept + {n}") for n in range(3)]
    assert {(job["state"], job["waiting"]) for job in behind} == {
        ("queued", "For another call in this interpreter.")
    }
    other = user.in_session("other")
    second = start(other)
    assert [status(user, job)["state"] for job in (first, second)] == ["running"] * 2
    for session in (user, other):
        session.files.save("go", "")
    assert [user.wait(job["job_id"])["result"]["value"] for job in behind] == ["5", "6", "7"]


def test_a_full_disk_neither_strands_code_nor_loses_its_result(server, monkeypatch):
    set_waiting, failures = Job.set_waiting, [OSError(errno.ENOSPC, "A test double's")] * 2

    def fail_twice(job, reason):
        if reason == FOR_A_PLACE and failures:
            raise failures.pop()
        set_waiting(job, reason)

    monkeypatch.setattr(Job, "set_waiting", fail_twice)
    user = new_user(server)
    job_id = start(user)
    eventually(lambda: not failures and status(user, job_id)["state"] == "running")
    user.files.save("go", "")
    assert user.wait(job_id)["result"]["value"] == "'done'"


def test_a_new_session_that_waits_for_its_users_store_holds_up_nobody_else(server):
    """A sweep or a large copy holds that lock."""
    user, other = new_user(server), new_user(server)
    store = Workspaces(server.settings).versions_of(user.caller.user_id)
    with ThreadPoolExecutor() as threads, store.locked():
        waiting = threads.submit(user.call, "run_python", code="6 * 7")
        eventually(lambda: is_awaited(store.folder / ".lock"))
        time.sleep(2 * server.settings.jobs.after_seconds)  # It is to become a job by now.
        job_id = threads.submit(other.call, "run_python", code=COUNT).result(30)["job_id"]
        other.call("job_cancel", job_id=job_id)
        assert not waiting.done()
    reply = waiting.result()
    assert "42" in str(user.wait(reply["job_id"])["result"] if "job_id" in reply else reply)


def is_awaited(lock):
    lines = Path("/proc/locks").read_text().splitlines()
    return any("->" in line and f":{lock.stat().st_ino} " in line for line in lines)
