"""Interpreters within the memory that all users share, on every backend."""

import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from sandbox_backends import harness, new_user, python

from labrack_shared.testing import eventually

OVER = "furthest over your share"
HOLDING = {
    "variable": "data = b'x' * 300_000_000",
    "tmp": "import os; os.system('head -c 150000000 /dev/zero | tee /tmp/a > /dev/shm/a')",
}
SHARED_PAGES = """
import mmap, os, time
data = b'x' * 70_000_000
file = open('/dev/shm/a', 'w+b')
file.write(data)
mapped = mmap.mmap(file.fileno(), 0)
mapped.find(b'y')
for _ in range(3):
    if not os.fork():
        time.sleep(1)
        os._exit(0)
len([os.wait() for _ in range(3)])
"""
LOWER_SCORE = """
import os, time
def score():
    return int(open('/proc/self/oom_score_adj').read())
first = score()
os.system(f'echo 0 > /proc/{os.getpid()}/oom_score_adj')
for _ in range(200):
    if score() == first: break
    time.sleep(0.05)
first, score()
"""


@pytest.fixture
def server(backend, tmp_path):
    with harness(tmp_path, backend | {"total_memory": "200MB"}) as running:
        yield running


@pytest.mark.parametrize("how", ["variable", pytest.param("tmp", marks=pytest.mark.heavy)])
def test_code_that_outgrows_the_room_ends_and_others_keep_their_variables(server, how):
    modest, greedy = new_user(server), new_user(server)
    python(modest, "x = 1")
    failure = greedy.fails("run_python", code=f"{HOLDING[how]}\nimport time; time.sleep(60)")
    assert (failure.code, failure.reply["variables_kept"]) == ("limit_exceeded", False)
    assert OVER in failure.message and "your share is 100" in failure.message
    assert python(modest, "x")["value"] == "1"


def test_an_idle_interpreter_over_its_share_makes_room_and_its_next_call_is_told(server, caplog):
    greedy, modest = new_user(server), new_user(server)
    python(greedy.in_session("small"), "x = 1")
    python(greedy, "data = b'x' * 120_000_000")
    python(greedy.in_session("small"), "x")
    python(modest, "data = b'x' * 60_000_000")
    eventually(lambda: "gives way" in caplog.text)
    # A call that comes just as the interpreter ends is told in its error, and not in a note.
    eventually(lambda: OVER in str(greedy.raw("run_python", code="1").structured_content))
    assert python(modest, "len(data)")["value"] == "60000000"


@pytest.mark.heavy
def test_pages_that_processes_share_count_once(server):
    assert python(new_user(server), SHARED_PAGES)["value"] == "3"


def test_code_cannot_report_its_own_memory(newcomer):
    report = '{"type": "measured", "memory": 0, "unlinked": 0, "activity": "quiet"}'
    code = f"import labrack_channel, time; labrack_channel.channel._send({report!r}); time.sleep(9)"
    assert "own channel" in newcomer.fails("run_python", code=code).message


def test_code_stays_first_to_be_killed(newcomer):
    assert python(newcomer, LOWER_SCORE)["value"] == "(1000, 1000)"


@pytest.mark.heavy
def test_a_quiet_interpreter_is_not_polled_but_is_noticed_when_it_grows(server):
    user, marker = new_user(server), "quiet-one"
    code = f"""
import ctypes, signal, threading
ctypes.CDLL(None).prctl(15, {marker.encode()!r})
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
def grow():
    global data
    signal.sigwait([signal.SIGUSR1])
    data = b'x' * 300_000_000
threading.Thread(target=grow).start()"""
    python(user, code)
    (worker,) = (each for each in psutil.process_iter(["name"]) if each.info["name"] == marker)
    supervisor = worker.parent()

    def sleeps_on():
        before = supervisor.num_ctx_switches()
        threading.Event().wait(1.2)
        return supervisor.num_ctx_switches() == before

    assert eventually(sleeps_on)
    worker.send_signal(signal.SIGUSR1)
    worker.wait(10)
    assert OVER in python(user, "1")["notes"][0]


@pytest.mark.heavy
def test_more_interpreters_than_a_service_has_files_for_start_at_once(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 100, limits[1]))
    try:
        with harness(tmp_path, {"backend": "bubblewrap"}) as running:
            users = [running.user(f"user{n // 2}", f"chat{n % 2}") for n in range(66)]
            with ThreadPoolExecutor(len(users)) as pool:
                list(pool.map(lambda n: python(users[n], f"x = {n}"), range(len(users))))
            assert [python(user, "x")["value"] for user in users] == [*map(str, range(len(users)))]
            assert not [each for each in threading.enumerate() if "waitpid" in each.name]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
