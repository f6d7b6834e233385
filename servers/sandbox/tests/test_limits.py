"""Runaway code, on every backend. Each piece ends by itself even if the limit fails."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sandbox_backends import new_user, python, r

from labrack_shared import QuotaExceeded
from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces

MB = 10**6
SPIN = "import time\nend = time.time() + 60\nwhile time.time() < end: pass"
IGNORES_INTERRUPTS = f"import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n{SPIN}"
CHILDREN = """
import subprocess, sys
grow = "import time; block = b'x' * 250_000_000; time.sleep(30)"
for child in [subprocess.Popen([sys.executable, "-c", grow]) for _ in range(4)]: child.wait()
"""
FORKS = """
import os, time
for _ in range(100):
    if not os.fork():
        time.sleep(30)
        os._exit(0)
"""
FILL = """
import time
for n in range(60):
    open(f"{n}.bin", "wb").write(b"x" * 5_000_000)
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def bob(sandbox):
    return sandbox.user("bob")


@pytest.mark.parametrize(
    ("code", "error", "message", "kept"),
    [
        pytest.param(SPIN, "timed_out", "time limit of 1 s", True, id="loop"),
        pytest.param("import os; os.system('sleep 60')", "timed_out", "1 s", True, id="child"),
        pytest.param(
            IGNORES_INTERRUPTS, "timed_out", "variables are gone", False, id="ignored interrupt"
        ),
        pytest.param(
            "blocks = []\nfor _ in range(15): blocks.append(bytes(10**8))",
            *("limit_exceeded", "memory limit is 600.0 MB", True),
            id="memory",
        ),
        pytest.param(CHILDREN, "limit_exceeded", "memory limit of 600", False, id="children's"),
        pytest.param(FORKS, "limit_exceeded", "32 processes", True, id="processes"),
        pytest.param(
            "for _ in range(10**6): print('x' * 100)",
            *("limit_exceeded", "output limit of 100.0 KB", True),
            id="output",
        ),
        pytest.param(
            "with open('big', 'wb') as file: file.write(bytes(25 * 10**6))",
            *("limit_exceeded", "file size limit is 20.0 MB", True),
            id="file size",
        ),
        pytest.param(
            "for n in range(4): open(f'/tmp/{n}', 'wb').write(bytes(10**7))",
            *("limit_exceeded", "/tmp holds 20.0 MB", True),
            id="tmp",
        ),
        pytest.param(
            "import ctypes; ctypes.string_at(0)",
            *("execution_failed", "crashed: Segmentation fault", False),
            id="crash",
        ),
    ],
)
def test_runaway_python_ends_clearly_while_others_work(newcomer, bob, code, error, message, kept):
    python(newcomer, "mark = 1")
    seconds = 1 if error == "timed_out" else 60
    with ThreadPoolExecutor() as threads:
        runaway = threads.submit(newcomer.fails, "run_python", code=code, timeout_seconds=seconds)
        assert python(bob, "6 * 7")["value"] == "42"
        failure = runaway.result()
    assert (failure.code, failure.reply["variables_kept"]) == (error, kept)
    assert message.lower() in failure.message.lower()
    after = python(newcomer, "import os\nos.system('true'), 'mark' in dir()")
    assert after["value"] == f"(0, {kept})"
    newcomer.call("sandbox_reset")


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("end <- Sys.time() + 60; while (Sys.time() < end) {}", "timed_out", "time limit"),
        ("Sys.sleep(60)", "timed_out", "time limit"),
        ("length(numeric(1.5e8))", "limit_exceeded", "memory limit"),
        ("for (n in 1:1e6) cat(strrep('x', 100))", "limit_exceeded", "output limit"),
    ],
)
def test_runaway_r_ends_clearly_and_keeps_its_variables(alice, code, error, message):
    r(alice, "mark <- 1")
    failure = alice.fails("run_r", code=code, timeout_seconds=1 if error == "timed_out" else 60)
    assert failure.code == error
    assert message in failure.message
    assert r(alice, "mark")["value"] == "[1] 1"


def test_r_does_not_cut_a_file_short_in_silence(newcomer):
    failure = newcomer.fails("run_r", code="cat(strrep('x', 25e6), file = 'big')")
    assert "file size limit of 20.0 MB" in failure.message


def test_code_is_stopped_at_the_quota(newcomer, bob):
    assert newcomer.fails("run_python", code=FILL).code == "quota_exceeded"
    assert 50 * MB < newcomer.files.quota.used(fresh=True) < 150 * MB
    assert "quota of 50.0 MB" in newcomer.fails("run_python", code="1").message
    assert python(bob, "open('small', 'w').write('x')")["files"] == ["small"]
    for entry in newcomer.files.entries():
        newcomer.call("file_delete", path=entry.path)
    assert python(newcomer, "1")["value"] == "1"


def test_a_background_writer_is_stopped_between_calls(sandbox):
    user = new_user(sandbox)
    wait = "import os, time\nfor _ in range(600): os.path.exists('go') or time.sleep(0.05)\n"
    python(
        user, f"import subprocess, sys\nsubprocess.Popen([sys.executable, '-c', {wait + FILL!r}])"
    )
    user.files.save("go", "")
    eventually(lambda: user.files.quota.used(fresh=True) > 50 * MB)
    sizes = []

    def has_stopped():
        sizes.append(user.files.quota.used(fresh=True))
        return len(sizes) > 20 and sizes[-20] == sizes[-1]

    eventually(has_stopped)
    assert sizes[-1] < 150 * MB
    for entry in user.files.entries():
        user.files.delete(entry.path)
    assert "past your quota" in python(user, "1")["notes"][0]


def test_a_writer_that_wakes_with_its_files_open_is_stopped(newcomer):
    code = """
import os, threading, time
held = [open(str(n), "wb", buffering=0) for n in range(60)]
def fill():
    time.sleep(2.5)
    for file in held:
        file.write(b"x" * 5_000_000)
        time.sleep(0.05)
threading.Thread(target=fill).start()
"""
    python(newcomer, code)
    session = Workspaces(newcomer.harness.settings).by_id(newcomer.caller.mcp_session_id)
    eventually(lambda: session.interpreters.is_quiet)
    assert 50 * MB < newcomer.files.quota.used(fresh=True) < 150 * MB


def test_an_idle_interpreter_has_nothing_measured_while_others_write(newcomer, sandbox):
    python(newcomer, "import numpy")
    usage, counts = newcomer.files.quota.usage, []

    def has_settled():
        counts.append((time.monotonic(), usage.figure.changes))
        return any(at < counts[-1][0] - 1 and count == counts[-1][1] for at, count in counts)

    eventually(has_settled)
    usage.measure()
    for _ in range(2):
        python(new_user(sandbox), "for n in 'ab': open(n, 'wb').write(b'x' * 15_000_000)")
    assert not usage.figure.changed


def test_what_code_has_written_counts_against_tools_at_once(newcomer):
    python(newcomer, "for n in 'abc': open(n, 'wb').write(b'x' * 15_000_000)")
    with pytest.raises(QuotaExceeded):
        newcomer.in_session("other").files.save("more", b"x" * 10 * MB)


def test_files_without_a_name_count_toward_the_quota(newcomer):
    code = """
import os, time
held = [open(str(n), "wb", buffering=0) for n in range(12)]
for file in held:
    os.unlink(file.name)
    file.write(b"x" * 10**7)
time.sleep(30)
"""
    assert newcomer.fails("run_python", code=code).code == "quota_exceeded"
    assert python(newcomer, "1")["value"] == "1"


def test_disk_cannot_be_claimed_without_writing_it(alice):
    reply = python(alice, "import os\nos.system('fallocate -l 1M claimed')")
    assert "not supported" in reply["stderr"]
