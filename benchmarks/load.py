"""A hundred users at mixed work, and the cost of a call with 10 and with 10,000 stored sessions.

    load.py [SECONDS]    how long the hundred work; by default 600

Each user has a real MCP client, one in four of an earlier revision, and a live interpreter in each
of two sessions. They pause for 2.5 s on average between tasks, and every answer is checked. Each
server is killed once, in the first quarter of the run. Document search is by keyword, which needs
no model.
"""

import argparse
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from lab import Lab
from workload import MAX_SECONDS, Scientist, attempts_of, working

from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.settings import Settings
from labrack_shared.testing import eventually
from labrack_shared.workspace.workspaces import Workspaces

USERS = 100
PAUSE_SECONDS = 2.5
MIX = {
    "read": 20,
    "write": 12,
    "list_files": 10,
    "upload": 6,
    "download": 6,
    "list_tools": 5,
    "python": 8,
    "count": 12,
    "calculate": 8,
    "search": 8,
    "pipelines": 3.5,
    # Each of these takes about a second of CPU.
    "query": 0.7,
    "blast": 0.5,
    "plot": 0.3,
}
SAMPLES = 60
KILLED_AT_SAMPLE = {4: "sandbox", 8: "research", 12: "hpc"}
TASKS_OF = {
    "sandbox": ("python", "count", "calculate", "plot"),
    "research": ("read", "write", "list_files", "search", "query", "blast"),
    "hpc": ("pipelines",),
}
SESSIONS = ("default", "second chat")
MAX_GROWTH = 1.05
FEW, MANY, SESSIONS_EACH = 10, 10_000, 10
ROUNDS, CALLS = 11, 100
MAX_RATIO = 1.15


def processes_of(lab):
    return {"gateway": psutil.Process(lab.process.pid), **lab.servers()}


def megabytes(lab):
    """Resident memory of each of the four processes, and the interpreters' share of theirs."""
    processes = processes_of(lab)
    sizes = {name: process.memory_info().rss / 10**6 for name, process in processes.items()}
    sizes["interpreters"] = 0
    for child in processes["sandbox"].children(recursive=True):
        with suppress(psutil.Error):
            sizes["interpreters"] += child.memory_full_info().pss / 10**6
    return sizes


class Analyst(Scientist):
    """Counts in a variable of each of two interpreters, and notes each time that it was gone."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.last_seen, self.losses = {}, []

    def count(self, number):
        for session in SESSIONS:
            code, began = (
                f"held = [*globals().get('held', ())[-1:], {number}]; held",
                time.monotonic(),
            )
            held = self._call("run_python", code=code, session=session)["value"]
            if session in self.last_seen and "," not in held:
                self.losses.append((self.last_seen[session], time.monotonic()))
            self.last_seen[session] = began


def kill(lab, name):
    """When it was alive for the last time, and dead for the first."""
    process, began = lab.servers()[name], time.monotonic()
    process.kill()
    with suppress(psutil.NoSuchProcess):
        # Its first thread is a zombie while the others still end, and keep its sockets open.
        while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            time.sleep(0.001)
    ended = time.monotonic()
    eventually(lambda: lab.servers().get(name, process) != process)
    return began, ended


def overlap(first, second):
    return first[0] <= second[1] and second[0] <= first[1]


def faults_of(users, kills):
    """Prints what the kills cost, and gives all else that went wrong."""
    failed = [attempt for attempt in attempts_of(users) if attempt.failure]
    faults = [
        f"{a.task}, begun {a.began - kills['sandbox'][0]:.3f} s after the first kill: {a.failure}"
        for a in failed
        if not any(a.task in TASKS_OF[n] and overlap((a.began, a.ended), kills[n]) for n in kills)
    ]
    print(f"calls that failed in a server as it was killed: {len(failed) - len(faults)}")
    losses = [loss for user in users for loss in user.losses]
    faults += ["Variables were lost." for loss in losses if not overlap(loss, kills["sandbox"])]
    return faults + [fault for user in users for fault in (*user.wrong, *user.missing_files())]


def hundred_users(folder, seconds):
    with Lab(folder) as lab:
        modes = [{"mode": "legacy"} if number % 4 == 0 else {} for number in range(USERS)]
        users = [Analyst(lab, f"user{n:02}", MIX, **mode) for n, mode in enumerate(modes)]
        # Libraries are loaded and interpreters started first: that memory is no leak.
        with ThreadPoolExecutor(USERS) as pool:
            list(pool.map(lambda user: [user.attempt(t) for t in ("count", "index")], users))
        began, samples, kills = time.monotonic(), [], {}
        with working(users, PAUSE_SECONDS):
            for number in range(1, SAMPLES + 1):
                time.sleep(max(0, began + seconds * number / SAMPLES - time.monotonic()))
                samples.append(megabytes(lab))
                if name := KILLED_AT_SAMPLE.get(number):
                    kills[name] = kill(lab, name)
                    processes = processes_of(lab)
        for user in users:
            user.attempt("count")
        faults = faults_of(users, kills)
        faults += ["A server ended by itself."] * (processes_of(lab) != processes)

    attempts = attempts_of(users, began)
    print(f"{USERS} users for {seconds:g} s: {len(attempts):,} tasks")
    for task in MIX:
        if times := sorted(1000 * (a.ended - a.began) for a in attempts if a.task == task):
            median, p95 = (times[int(share * len(times))] for share in (0.5, 0.95))
            print(f"  {task:<11}{len(times):>6}, median {median:>5.0f} ms, 95% {p95:>5.0f} ms")
    print(
        f"other failures, wrong answers or losses: {len(faults)} (target 0)",
        *sorted(set(faults))[:10],
        sep="\n",
    )

    print("memory in each quarter of the run, in MB:")
    quarters = [samples[n * SAMPLES // 4 : (n + 1) * SAMPLES // 4] for n in range(4)]
    sizes = {
        name: [statistics.median(sample[name] for sample in quarter) for quarter in quarters]
        for name in samples[0]
    }
    for name, row in sizes.items():
        print(f"  {name:<13}" + "".join(f"{size:>6.0f}" for size in row))
    growth = max(row[3] / row[1] for row in sizes.values())
    print(f"last quarter over second, at worst: {growth:.3f} (target {MAX_GROWTH})")
    return not faults and growth <= MAX_GROWTH


def store_sessions(data_dir, count):
    """Open sessions with a file each, ten to a user. The first ten are alice's."""
    workspaces = Workspaces(Settings(data_dir=data_dir))
    for number in range(count):
        user = f"user{number // SESSIONS_EACH}" if number >= SESSIONS_EACH else "alice"
        caller = Caller(LOCAL_ISSUER, user, user, session_id=f"s{number % SESSIONS_EACH}")
        (workspaces.open(caller, "write").files.root / "a.txt").write_text("ACGT")


def cpu_ms(lab, work):
    """Of the four processes, with the programs that they ran."""
    processes = processes_of(lab).values()
    before = sum(sum(process.cpu_times()[:4]) for process in processes)
    for _ in range(CALLS):
        work()
    return 1000 * (sum(sum(process.cpu_times()[:4]) for process in processes) - before) / CALLS


def stored_sessions(folder):
    works = {
        "tools/list": lambda user: user.tools(),
        "session_list": lambda user: user.call("session_list"),
        "file_list": lambda user: user.call("file_list"),
        "file_write": lambda user: user.call("file_write", path="b.txt", content="ACGT"),
        "run_python": lambda user: user.call("run_python", code="1 + 1"),
    }
    with ExitStack() as stack:
        labs = {}
        for count in (FEW, MANY):
            store_sessions(folder / str(count) / "data", count)
            config = {"limits": {"calls_per_minute": 0}}
            lab = stack.enter_context(Lab(folder / str(count), config))
            labs[count] = lab, lab.user("alice", session="s0")
        print(f"CPU for one call with {FEW} and with {MANY:,} stored sessions:")
        ratios = []
        for name, work in works.items():
            costs = {count: [] for count in labs}
            for _ in range(ROUNDS):
                for count, (lab, user) in labs.items():
                    costs[count].append(cpu_ms(lab, lambda work=work, user=user: work(user)))
            few, many = (statistics.median(costs[count]) for count in (FEW, MANY))
            ratios.append(many / few)
            print(
                f"  {name:<13}{few:>6.2f} ms{many:>7.2f} ms, {many / few:.2f} (target {MAX_RATIO})"
            )
    return max(ratios) <= MAX_RATIO


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float, nargs="?", default=600)
    seconds = parser.parse_args().seconds
    if not 0 < seconds < MAX_SECONDS:
        parser.error(f"seconds is above 0 and under {MAX_SECONDS}")
    with tempfile.TemporaryDirectory() as folder:
        met = [hundred_users(Path(folder) / "load", seconds), stored_sessions(Path(folder))]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
