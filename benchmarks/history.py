"""What versions and history add to a warm `run_python` through the gateway.

    PYTHONPATH=tests .venv/bin/python benchmarks/history.py

labrack has no switch for them, so this script gives its own lab one: a `sitecustomize` by which the
sandboxes of sessions named `unrecorded` hold no system call, and their steps are not stored. Calls
alternate between sessions, so that noise falls on all alike. A second unrecorded one shows what is
left.
"""

import itertools
import operator
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

from benchmark_targets import finish, report
from lab import Lab

LARGE_MB = 200
SMALL_FILES = "for n in range(5000):\n    with open(f'{d}/{n}', 'w') as f: f.write(f'{n} {d}{i}')"
CASES = {
    # The code, the rounds, and the most that may be added.
    "no file": ("1 + 1", 400, 0.15),
    "rewrites 100 kB with new content": ("Path('out.txt').write_text(f'{i} {text}')", 400, 0.15),
    "reads 100 kB, and rewrites another": (
        "Path('out.txt').write_text(str(i) + Path('in.txt').read_text())",
        400,
        None,
    ),
    "opens the large file": ("with open('large.bin', 'rb') as file: file.read(10)", 400, None),
    "writes 5,000 small files": (f"d = f'd{{i}}'; os.mkdir(d)\n{SMALL_FILES}", 7, 1.0),
    "rewrites those 5,000": (SMALL_FILES, 5, None),
}
SWITCH = """
from labrack_shared.boxes import launch
from labrack_shared.boxes.interpreter import Interpreter
from labrack_shared.monitoring.logs import current_caller

FILTER = "labrack_supervisor/system_calls.py"
ALLOW_ALL = "_filter = lambda trap, make=_filter: make(ALLOW)"

def is_unrecorded():
    caller = current_caller.get(None)
    return caller and caller.session_id.startswith("unrecorded")

def inside_files(files=launch._inside_files):
    return files() | ({FILTER: files()[FILTER] + ALLOW_ALL} if is_unrecorded() else {})

def run(self, code, seconds, step=None, *rest, run=Interpreter.run, **named):
    return run(self, code, seconds, None if is_unrecorded() else step, *rest, **named)

launch._inside_files, Interpreter.run = inside_files, run
"""
counter = itertools.count()


def timed(user, tool, **arguments):
    began = time.perf_counter()
    user.result(tool, **arguments)
    return 1000 * (time.perf_counter() - began)


def prepare(lab, session):
    user = lab.user(session=session)
    user.put("in.txt", b"ACGT" * 25_000)
    start = "from pathlib import Path; import os, numpy, pandas; text = 'ACGT' * 25_000"
    user.result("run_python", code=start)
    make = f"with open('large.bin', 'wb') as file: file.truncate({LARGE_MB} * 10**6)"
    return user, timed(user, "run_python", code=make)


def compare(users, code, rounds):
    """The second user's median time, and the median of what the others take more in a round."""
    times = {user: [] for user in users}
    for i in itertools.islice(counter, rounds):
        for user in random.sample(users, len(users)):
            times[user].append(timed(user, "run_python", code=f"i = {i}\n{code}"))
    recorded, plain, control = times.values()
    more = (statistics.median(map(operator.sub, other, plain)) for other in (recorded, control))
    return statistics.median(plain), *more


def main():
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "sitecustomize.py").write_text(SWITCH)
        config = {"limits": {"calls_per_minute": 0}}
        with Lab(Path(folder) / "lab", config, env={"PYTHONPATH": folder}) as lab:
            made = [prepare(lab, name) for name in ("recorded", "unrecorded", "unrecorded too")]
            users = [user for user, _ in made]
            print(f"Medians, on {os.cpu_count()} cores")
            for name, (code, rounds, target) in CASES.items():
                plain, added, noise = compare(users, code, rounds)
                report(
                    f"run_python, {name}: {plain:.2f} ms, plus {added:.2f} ms or "
                    f"{added / plain:.1%} (noise {noise / plain:+.1%}; target {target})",
                    target and added < target * plain,
                )
            print(f"The call that made the {LARGE_MB} MB file and hashed it: {made[0][1]:.0f} ms")
            counts = [user.call("file_versions", path="out.txt")["total"] for user in users]
            assert counts == [800, 1, 1], counts
            tracing = timed(users[0], "file_read", path="out.txt", history=True)
            deleting = timed(users[0], "file_delete", path="large.bin")
            print(f"A file's history, in that session: {tracing:.0f} ms")
            print(f"Deleting the large file: {deleting:.0f} ms")


if __name__ == "__main__":
    main()
    finish()
