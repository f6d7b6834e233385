"""When interpreters begin and end, on every backend."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from sandbox_backends import BackgroundProcess, harness, new_user, python, r

from labrack_sandbox.cells.pool import InterpreterPool
from labrack_shared.testing import eventually

WAIT_FOR_GO = """
import os, time
open("started", "w").close()
for _ in range(1200):
    if os.path.exists("go"): break
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def small_server(backend, tmp_path_factory):
    limits = backend | {"max_interpreters": 3, "max_interpreters_per_user": 2}
    with harness(tmp_path_factory.mktemp("jobs"), limits, jobs={"after_seconds": 1}) as running:
        yield running


def start_job(user, code=WAIT_FOR_GO):
    job_id = user.call("run_python", code=code)["job_id"]
    eventually(lambda: user.files.exists("started"))
    return job_id


def test_slow_code_becomes_a_job_with_a_live_log(small_server):
    user = new_user(small_server)
    job_id = start_job(user, f"print('so far')\n{WAIT_FOR_GO}\nkept = 5\nkept")
    eventually(lambda: "so far" in str(user.call("job_status", job_id=job_id, wait_seconds=0)))
    queued = user.call("run_python", code="kept + 1")["job_id"]
    user.files.save("go", "")
    result = user.wait(job_id)["result"]
    assert (result["stdout"], result["value"]) == ("so far\n", "5")
    assert user.wait(queued)["result"]["value"] == "6"


def test_a_cancel_interrupts_and_keeps_the_variables(small_server):
    user = new_user(small_server)
    job_id = start_job(user, f"kept = 5\n{WAIT_FOR_GO}")
    user.call("job_cancel", job_id=job_id)
    status = user.wait(job_id)
    assert status["state"] == "cancelled"
    assert "The variables are kept" in str(status)
    assert python(user, "kept")["value"] == "5"


def test_a_cancel_that_comes_as_the_code_ends_leaves_its_files_credited(small_server, monkeypatch):
    enforce_quota, user = InterpreterPool.enforce_quota, new_user(small_server)

    async def slow_after_the_code(pool, call):
        if call.files.exists("started"):
            await asyncio.sleep(60)
        return await enforce_quota(pool, call)

    monkeypatch.setattr(InterpreterPool, "enforce_quota", slow_after_the_code)
    job_id = start_job(user, "open('started', 'w').close()")
    assert user.call("job_cancel", job_id=job_id)["state"] == "cancelled"
    assert user.call("file_read", path="started", history=True)["made_by"] == 1


def test_cancelled_code_has_time_to_clean_up(small_server):
    user = new_user(small_server)
    slow_to_stop = (
        "import signal, time\ndef stop(*_):\n    signal.signal(2, signal.SIG_IGN)\n"
        "    time.sleep(1.2)\n    raise KeyboardInterrupt\nsignal.signal(2, stop)"
    )
    job_id = start_job(user, slow_to_stop + WAIT_FOR_GO)
    user.call("job_cancel", job_id=job_id)
    assert "The variables are kept" in str(user.wait(job_id))


@pytest.mark.heavy
def test_the_idlest_interpreter_makes_room_and_a_busy_one_never_does(small_server):
    bystander, user = new_user(small_server), new_user(small_server)
    first, second, third = (user.in_session(name) for name in "abc")
    python(first, "x = 1")
    python(second, "x = 2")
    python(bystander, "x = 0")
    python(third, "x = 3")
    assert [python(kept, "x")["value"] for kept in (second, third, bystander)] == ["2", "3", "0"]
    assert "made room" in first.fails("run_python", code="x").reply["notes"][0]
    jobs = {busy: start_job(busy) for busy in (first, second)}
    assert third.fails("run_python", code="1").code == "rate_limited"
    jobs[bystander] = start_job(bystander)
    assert "the server's" in new_user(small_server).fails("run_python", code="1").message
    for busy, job_id in jobs.items():
        busy.files.save("go", "")
        assert busy.wait(job_id)["state"] == "succeeded"


def test_reset_starts_afresh_and_keeps_the_files(sandbox, newcomer):
    team = sandbox.user(newcomer.caller.subject, team="red")
    python(team, "x = 2")
    python(newcomer, "x = 1; open('kept', 'w').close()")
    r(newcomer, "x <- 1")
    background = BackgroundProcess().start(newcomer)
    assert newcomer.call("sandbox_reset") == {"reset": ["python", "r"]}
    background.wait_for_end()
    assert python(newcomer, "import os; 'x' in dir(), os.listdir()")["value"] == "(False, ['kept'])"
    assert python(team, "x")["value"] == "2"
    assert newcomer.call("sandbox_reset", language="r") == {"reset": []}


def test_reset_stops_running_code(newcomer):
    with ThreadPoolExecutor() as threads:
        running = threads.submit(newcomer.fails, "run_python", code=WAIT_FOR_GO)
        eventually(lambda: newcomer.files.exists("started"))
        newcomer.call("sandbox_reset")
        assert running.result().code == "cancelled"
        assert "variables are gone" in running.result().message


def test_closing_a_session_ends_its_interpreters(newcomer):
    background = BackgroundProcess().start(newcomer)
    newcomer.call("session_close", delete_files=True)
    background.wait_for_end()
    reply = python(newcomer, "open('new', 'w').close(); 'subprocess' in dir()")
    assert (reply["value"], reply["files"]) == ("False", ["new"])


def test_closing_spares_running_and_queued_code_and_then_ends_its_interpreter(small_server):
    user = new_user(small_server)
    background = BackgroundProcess().start(user)
    running = start_job(user, f"kept = 5\n{WAIT_FOR_GO}\nkept")
    queued = user.call("run_python", code="kept + 1")["job_id"]
    assert set(user.call("session_close")["unfinished_jobs"]) == {running, queued}
    later = user.call("run_python", code="'kept' in dir()")["job_id"]
    user.files.save("go", "")
    values = [user.wait(job_id)["result"]["value"] for job_id in (running, queued, later)]
    assert values == ["5", "6", "False"]
    background.wait_for_end()


def test_closing_spares_code_that_is_no_job_yet(newcomer):
    background, files = BackgroundProcess().start(newcomer), newcomer.files
    with ThreadPoolExecutor() as threads:
        running = threads.submit(python, newcomer, f"{WAIT_FOR_GO}\ntime.sleep(1); 42")
        eventually(lambda: files.exists("started"))
        newcomer.call("session_close")
        files.save("go", "")
        assert running.result()["value"] == "42"
    background.wait_for_end()


def test_deleting_a_session_stops_its_code_and_records_that_first(newcomer):
    newcomer.files.save("plate", "1")
    background = BackgroundProcess().start(newcomer)
    with ThreadPoolExecutor() as threads:
        code = f"open('plate').read(){WAIT_FOR_GO}"
        running = threads.submit(newcomer.fails, "run_python", code=code)
        eventually(lambda: newcomer.files.exists("started"))
        newcomer.call("session_close", delete_files=True)
        newcomer.call("session_restore")
        step = newcomer.call("file_read", path="started", history=True)["steps"][0]
        assert running.result().code == "cancelled"
    assert step["error"].startswith("The session was deleted")
    assert [file["path"] for file in step["inputs"]] == ["plate"]
    background.wait_for_end()


def test_code_of_a_deleted_session_leaves_the_next_of_that_name_alone(newcomer):
    loop = "while :; do date > data; sleep .01; done"
    python(newcomer, f"import subprocess; subprocess.Popen({loop!r}, shell=True)")
    eventually(lambda: newcomer.files.exists("data"))
    newcomer.call("session_close", delete_files=True)
    newcomer.call("file_write", path="data", content="new")
    assert python(newcomer, "import time; time.sleep(0.6); open('data').read()")["value"] == "'new'"
    assert newcomer.call("file_versions", path="data")["total"] == 1


def test_a_server_that_stops_says_so_in_the_history(backend, tmp_path):
    with harness(tmp_path, backend, jobs={"after_seconds": 1}) as running:
        start_job(user := running.user())
        running.restart()
        (step,) = user.call("file_read", path="started", history=True)["steps"]
    assert step["error"] == (
        "labrack was stopped or restarted. The interpreter's variables are gone."
    )


def test_code_that_locks_its_folder_can_unlock_it(newcomer):
    python(newcomer, "import os; os.chmod('.', 0)")
    newcomer.call("sandbox_reset")
    assert python(newcomer, "open('a', 'w').close()")["files"] == ["a"]


def test_an_idle_interpreter_is_reaped_and_the_next_call_says_so(backend, tmp_path):
    with harness(tmp_path, backend | {"idle_seconds": 0.2}) as running:
        background = BackgroundProcess()
        python(running.user(), background.code)
        background.wait_for_end()
        reply = python(running.user(), "'subprocess' in dir()")
    assert reply["value"] == "False"
    assert "variables are gone. It was idle" in reply["notes"][0]


def test_no_process_outlives_a_server_that_stops(backend, tmp_path):
    with harness(tmp_path, backend) as running:
        background = BackgroundProcess().start(running.user())
    background.wait_for_end()
