"""What recording adds to a warm `run_python` through the gateway, and what a large file costs.

    PYTHONPATH=tests .venv/bin/python benchmarks/history.py

labrack has no switch for its history, so this script gives its own lab one: a `sitecustomize`
by which sessions named `unrecorded` store no steps and have no folders watched. Calls alternate
between sessions, so that noise falls on all alike. A second unrecorded one shows what is left.
"""

import operator
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

from lab import Lab

ROUNDS = 400
TARGET = 0.10
LARGE_MB = 200
CASES = {
    "no file": "1 + 1",
    "reads 100 kB and writes 100 kB": "Path('out.txt').write_text(Path('in.txt').read_text())",
    "opens the large file": "with open('large.bin', 'rb') as file: file.read(10)",
}
SWITCH = """
from labrack_sandbox.interpreters.interpreter import Interpreter
from labrack_shared.workspace.recorder import Recorder
from labrack_shared.monitoring.logs import current_caller

def unless_unrecorded(method):
    def maybe(self, *arguments, **options):
        unrecorded = self._step.session_id.startswith("unrecorded")
        return [] if unrecorded else method(self, *arguments, **options)
    return maybe

for name in ("code_ran", "read", "examined", "wrote", "deleted"):
    setattr(Recorder, name, unless_unrecorded(getattr(Recorder, name)))

def run_unwatched(self, code, seconds, folders=(), *rest, run=Interpreter.run):
    caller = current_caller.get(None)
    unrecorded = caller and caller.session_id.startswith("unrecorded")
    return run(self, code, seconds, [] if unrecorded else folders, *rest)

Interpreter.run = run_unwatched
"""


def timed(user, tool, **arguments):
    began = time.perf_counter()
    user.result(tool, **arguments)
    return 1000 * (time.perf_counter() - began)


def prepare(lab, session):
    user = lab.user(session=session)
    user.put("in.txt", b"ACGT" * 25_000)
    user.result("run_python", code="from pathlib import Path; import numpy, pandas")
    make = f"with open('large.bin', 'wb') as file: file.truncate({LARGE_MB} * 10**6)"
    return user, timed(user, "run_python", code=make)


def compare(users, code):
    """The second user's median time, and the median of what the others take more in a round."""
    times = {user: [] for user in users}
    for _ in range(ROUNDS):
        for user in random.sample(users, len(users)):
            times[user].append(timed(user, "run_python", code=code))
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
            print(f"Medians of {ROUNDS} calls, on {os.cpu_count()} cores")
            for name, code in CASES.items():
                plain, added, noise = compare(users, code)
                verdict = "met" if added / plain < TARGET else "MISSED"
                print(
                    f"run_python, {name}: {plain:.2f} ms, recording adds {added:.2f} ms or "
                    f"{added / plain:.1%} (under {TARGET:.0%}: {verdict}; "
                    f"noise {noise / plain:+.1%})"
                )
            print(f"The call that made the {LARGE_MB} MB file and hashed it: {made[0][1]:.0f} ms")
            counts = [
                user.call("file_read", path="out.txt", history=True)["total_steps"]
                for user in users
            ]
            assert counts[0] > 2 * ROUNDS and counts[1:] == [0, 0], counts
            tracing = timed(users[0], "file_read", path="out.txt", history=True)
            print(f"A file's history, in a session of {3 * ROUNDS} steps: {tracing:.0f} ms")
            print(f"Exporting that session: {timed(users[0], 'session_export'):.0f} ms")


if __name__ == "__main__":
    main()
