"""One user's code and small calls beside another's 12 busy loops, on 2 cores.

As root, where cgroups can be made, it runs three times: with cgroups, and as an ordinary user with
autogroups and without. Otherwise it runs once, in the way that `labrack doctor` names.
`cpu_shares.py here` does that as root too, and `cpu_shares.py docker` uses the Docker backend.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lab import Lab

from labrack_shared.capacity.cgroups import own_cgroup
from labrack_shared.capacity.monitor import CapacityMonitor
from labrack_shared.capacity.priorities import Priorities
from labrack_shared.capacity.user_groups import user_groups
from labrack_shared.settings import Settings

LOOPS, CODE_TARGET, CALL_TARGET = 12, 2.5, 3
SETTLE_SECONDS, CALLS = 1.5, 60
ORDINARY_UID = 61235
SPIN = "import time\nend = time.time() + 60\nwhile time.time() < end: pass"
START = f"""
import subprocess, sys
loops = [
    subprocess.Popen([sys.executable, "-S", "-c", {SPIN!r}], start_new_session={{}})
    for _ in range({LOOPS})
]
"""
WAIT = "for loop in loops: loop.wait()"
RENEW = f"""
import os, time
end = time.time() + 60
for _ in range({LOOPS}):
    if not os.fork():
        while time.time() < end:
            if not os.fork():
                os.setsid()
                sum(range(2_000_000))
                os._exit(0)
            os.wait()
        os._exit(0)
"""
TIMED = """
import time
began, cpu = time.perf_counter(), time.process_time()
while time.process_time() - cpu < 0.7 and time.perf_counter() - began < 5:
    sum(range(10_000))
(time.perf_counter() - began) / (time.process_time() - cpu)
"""
SESSIONS = [f"loop {n}" for n in range(LOOPS)]
LOADS = {
    "processes of one cell": {"one": START.format(False) + WAIT},
    "background processes": {"one": START.format(False)},
    "with setsid": {"one": START.format(True)},
    "short, with setsid": {"one": RENEW},
    "sessions": dict.fromkeys(SESSIONS, SPIN),
    "jobs": {},
}


@contextmanager
def load(user, cells):
    """With no cells, submitted jobs."""
    for session in cells:
        user.call("run_python", code="1", session=session)
    with ThreadPoolExecutor(LOOPS) as threads, ExitStack() as stop:
        for session, code in cells.items():
            threads.submit(user.raw, "run_python", code=code, session=session)
            stop.callback(user.call, "sandbox_reset", session=session)
        if not cells:
            # Four jobs are all that one user runs at once.
            loop = f"python -S -c '{SPIN}'"
            command = f"setsid {loop} & setsid {loop} & touch {{}}.started; {loop}"
            for n in range(LOOPS // 3):
                job = user.call("job_submit", command=command.format(n))
                stop.callback(user.call, "job_cancel", job_id=job["job_id"])
            deadline = time.monotonic() + 60
            while str(user.call("file_list")).count(".started") < LOOPS // 3:
                assert time.monotonic() < deadline, "The jobs did not start."
                time.sleep(0.2)
        time.sleep(SETTLE_SECONDS)
        yield


def small_calls(user):
    """The 95th percentile of each, in seconds."""
    found = {}
    for tool, arguments in (("file_list", {}), ("run_python", {"code": "1"})):
        times = []
        for _ in range(CALLS):
            began = time.perf_counter()
            user.call(tool, **arguments)
            times.append(time.perf_counter() - began)
        found[tool] = statistics.quantiles(times, n=20)[-1]
    return found


def measure(settings):
    """True if every figure is within its target."""
    met = True
    with tempfile.TemporaryDirectory() as folder, Lab(folder, settings) as lab:
        greedy, other = lab.user("greedy"), lab.user("other")
        small_calls(other)
        _, way = CapacityMonitor(Settings(data_dir=lab.data_dir)).describe()
        autogroups = "with" if Priorities().has_autogroups else "without"
        print(f"By {way}, as uid {os.getuid()}, {autogroups} autogroups", flush=True)
        idle = small_calls(other)
        print("  idle: " + ", ".join(f"{tool} {1000 * t:.1f} ms" for tool, t in idle.items()))
        for name, cells in LOADS.items():
            with load(greedy, cells):
                code = float(other.call("run_python", code=TIMED)["value"])
                calls = {tool: t / idle[tool] for tool, t in small_calls(other).items()}
            is_met = code <= CODE_TARGET and max(calls.values()) <= CALL_TARGET
            ratios = ", ".join(f"{tool} {ratio:.1f}" for tool, ratio in calls.items())
            print(
                f"  {name:22} code {code:.2f} times its CPU time (target {CODE_TARGET}); {ratios} "
                f"times idle (target {CALL_TARGET}){'' if is_met else '  MISSED'}",
                flush=True,
            )
            met &= is_met
    return met


def as_ordinary_user():
    """The start of a command. Python and the checkout may lie in a folder that is root's alone."""
    words, needed = [], [Path(sys.base_prefix).resolve(), Path(__file__).resolve().parents[1]]
    closed = {p for path in needed for p in path.parents if not p.stat().st_mode & 0o001}
    for folder in sorted(closed):
        words += ["--perms", "0755", "--tmpfs", folder]
    for path in (path for path in needed if closed & {*path.parents}):
        words += ["--perms", "0755", "--dir", path.parent, "--ro-bind", path, path]
    ids = [f"--reuid={ORDINARY_UID}", f"--regid={ORDINARY_UID}", "--clear-groups"]
    environment = ["env", "HOME=/nonexistent", "USER=ordinary"]
    return [shutil.which("bwrap"), "--dev-bind", "/", "/", *words, "setpriv", *ids, *environment]


@contextmanager
def in_a_cgroup():
    """The start of a command to which autogroups do not apply, as in a container."""
    group = own_cgroup("cpu").folder / f"labrack-benchmark-{os.getpid()}"
    group.mkdir()
    try:
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs"]
    finally:
        group.rmdir()


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    if sys.argv[1:] == ["docker"]:
        from docker_engine import RUNTIME_IMAGE, Engine

        with Engine() as engine:
            docker = {"backend": "docker", "docker_url": engine.url, "docker_image": RUNTIME_IMAGE}
            return measure({"sandbox": docker})
    if os.geteuid() or not user_groups() or sys.argv[1:] == ["here"]:
        return measure({})
    here = [sys.executable, __file__, "here"]
    with in_a_cgroup() as contained:
        starts = [[], as_ordinary_user(), [*contained, *as_ordinary_user()]]
        statuses = [subprocess.run([*start, *here]).returncode for start in starts]
    return not any(statuses)


if __name__ == "__main__":
    sys.exit(not main())
