"""A call that waits for its turn holds no thread and no job place."""

import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from labrack_shared.call_limits import CALLS_OF_A_TOOL
from labrack_shared.serving import dispatch
from labrack_shared.testing import eventually

BEHIND = "For your other calls of slow_in_thread."


@pytest.fixture
def harness(serve, toy_server):
    return serve(toy_server, jobs={"after_seconds": 0.05, "max_running": CALLS_OF_A_TOOL + 1})


def threads_in_tools():

    stacks = (traceback.extract_stack(frame) for frame in sys._current_frames().values())
    return sum(any(line.name == "slow_in_thread" for line in stack) for stack in stacks)


def test_waiting_calls_are_queued_and_hold_up_nothing_else(harness, alice):
    replies = [alice.call("slow_in_thread") for _ in range(20)]
    assert [reply["state"] for reply in replies] == ["running"] * 4 + ["queued"] * 16
    assert replies[-1]["waiting"] == BEHIND
    eventually(lambda: threads_in_tools() == 4)
    assert alice.result("echo", text="mine")["text"] == "mine"
    assert alice.result("start", mode="quick")["length"] == 6
    assert harness.user("bob").call("slow_in_thread")["state"] == "running"

    alice.files.save("go", "")
    results = [alice.wait(reply["job_id"])["result"] for reply in replies]
    assert {result["answer"] for result in results} == {42}
    assert results[-1]["waited"].endswith("for your other calls of slow_in_thread.")


def test_a_waiting_call_that_is_cancelled_never_runs(alice):
    *running, cancelled, last = (alice.call("slow_in_thread")["job_id"] for _ in range(6))
    alice.call("job_cancel", job_id=cancelled)
    assert alice.wait(cancelled)["state"] == "cancelled"
    assert not alice.files.exists("saw-cancel")
    alice.call("job_cancel", job_id=running[0])
    eventually(lambda: alice.call("job_status", job_id=last)["state"] == "running")


def test_deleting_the_session_ends_its_waiting_calls(serve, toy_server):
    alice = serve(toy_server).user()
    alice.call("file_write", path="a.txt", content="")
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(alice.fails, "slow_in_thread") for _ in range(6)]
        eventually(lambda: threads_in_tools() == 4)
        alice.call("session_close", delete_files=True)
        assert [call.result().code for call in calls] == ["cancelled"] * 6


def test_calls_past_the_limit_are_refused_but_can_be_cancelled(harness, alice, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_CALLS", 3)
    first, *_ = (alice.call("slow_coroutine")["job_id"] for _ in range(3))
    refusal = alice.fails("echo", text="a")
    assert (refusal.code, refusal.message[:18]) == ("rate_limited", "You have 3 calls u")
    assert harness.user("bob").result("echo", text="b")["text"] == "b"
    alice.call("job_cancel", job_id=first)
    alice.wait(first)
    assert alice.result("echo", text="a")["text"] == "a"


def test_later_calls_do_not_keep_a_queued_job_from_its_place(serve, toy_server):
    alice = serve(toy_server, jobs={"after_seconds": 0.05, "max_running": 1}).user()
    first = alice.call("slow_coroutine")["job_id"]
    queued = alice.call("start", mode="quick")["job_id"]
    eventually(lambda: alice.call("job_status", job_id=queued)["state"] == "queued")
    assert alice.call("slow_coroutine")["state"] == "running"
    alice.call("job_cancel", job_id=first)
    assert alice.wait(queued)["state"] == "succeeded"


def test_a_call_that_was_accepted_becomes_a_job_however_many_there_are(serve, toy_server):
    jobs = {"after_seconds": 0.05, "max_running": 1, "max_queued": 1}
    alice = serve(toy_server, jobs=jobs).user()
    assert [alice.call("slow_coroutine")["state"] for _ in range(3)] == ["running"] * 3
    assert alice.fails("start").code == "limit_exceeded"
