"""Whether a call costs more when a hundred times as much is stored, through the gateway.

    PYTHONPATH=tests .venv/bin/python benchmarks/growth.py [ROW ...]

The rows are python, list, history, jobs and sessions; without any, all are measured. Each size has
a user of its own, and calls alternate between the two, so that noise falls on both alike. Sandboxed
code makes the files. Steps, jobs and sessions are stored by labrack's own classes, in this process.
"""

import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

from lab import Lab

from labrack_shared import Settings
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.workspace.jobs import JobRequest, JobSpec
from labrack_shared.workspace.workspaces import Workspaces

TARGET, HUGE_FOLDER_TARGET = 1.5, 3
ROUNDS, WARM_ROUNDS = 40, 3
FILES, STEPS, JOBS, SESSIONS = (20, 20_000), (50, 5000), (30, 3000), (10, 1000)
IN_A_FOLDER = 100
MAKE_FILES = """
import os
for n in range({count}):
    folder = f"run{{n // {in_a_folder}}}" if {in_a_folder} else "."
    os.makedirs(folder, exist_ok=True)
    with open(f"{{folder}}/sample{{n}}.txt", "w") as file:
        file.write(str(n))
"""
counter = itertools.count()


def compare(name, users, call, *, before=None, target=TARGET, rounds=ROUNDS):
    """Prints the medians of `call(user)` for the small and the large user. True if it is met."""
    times = {user: [] for user in users}
    for _ in range(WARM_ROUNDS + rounds):
        for user in random.sample(users, len(users)):
            if before:
                before(user)
            began = time.perf_counter()
            call(user)
            times[user].append(1000 * (time.perf_counter() - began))
    small, large = (statistics.median(each[WARM_ROUNDS:]) for each in times.values())
    is_met = large <= target * small
    verdict = f"at most {target:g}: {'met' if is_met else 'MISSED'}"
    print(f"{name}: {small:.1f} ms, {large:.1f} ms, {large / small:.2f} times ({verdict})")
    return is_met


def stored_for(lab, name, session="default"):
    """The `Workspaces` of the lab's data folder, and the caller that `lab.user(name)` is."""
    caller = Caller(LOCAL_ISSUER, name, name, ("scientists",), session)
    return _workspaces(lab), caller


@cache
def _workspaces(lab):
    return Workspaces(Settings(data_dir=lab.data_dir))


def write_step(workspaces, caller, path, content, source=None):
    workspace = workspaces.open(caller, "write", tool="file_write", arguments={"path": path})
    if source:
        workspace.files.open(source).close()
    workspace.files.save(path, content)
    workspace.step.finish({})


@cache
def users_with_files(lab, in_a_folder):
    users = [lab.user(f"files-{in_a_folder}-{count}") for count in FILES]
    for user, count in zip(users, FILES, strict=True):
        code = MAKE_FILES.format(count=count, in_a_folder=in_a_folder)
        user.result("run_python", code=code, timeout_seconds=300)
    return users


def python(lab):
    def run(user):
        assert user.call("run_python", code="1")["value"] == "1"

    for layout, in_a_folder in (("many folders", IN_A_FOLDER), ("one folder", 0)):
        users = users_with_files(lab, in_a_folder)
        yield compare(f'run_python("1"), 20 and 20,000 files in {layout}', users, run)

    def reset(user):
        user.call("sandbox_reset")
        time.sleep(0.6)  # Whatever was kept for the user's interpreters has gone by then.

    name = 'run_python("1") in a new interpreter, 20 and 20,000 files'
    yield compare(name, users, run, before=reset, rounds=7)


def listing(lab):
    yield from pages(users_with_files(lab, IN_A_FOLDER), "many folders, recursive", "run0/", TARGET)
    yield from pages(users_with_files(lab, 0), "one folder", "", HUGE_FOLDER_TARGET)
    users = users_with_files(lab, IN_A_FOLDER)

    def change(user):
        user.call("file_write", path="run0/sample0.txt", content=str(next(counter)))

    name = "session_list, 20 and 20,000 files in many folders, after file_write"
    yield compare(name, users, lambda user: user.call("session_list"), before=change, rounds=30)


def pages(users, layout, folder, target):
    """A change renames a file, or makes and deletes one, so that the sizes stay as they are."""
    recursive = bool(folder)
    totals = {user: user.call("file_list", recursive=recursive)["total"] for user in users}
    assert all(total >= count for total, count in zip(totals.values(), FILES, strict=True)), totals
    newest = dict.fromkeys(users)

    def page(user, offset=0):
        reply = user.call("file_list", recursive=recursive, offset=offset)
        assert reply["entries"] and reply["total"] == totals[user], reply["total"]
        if newest[user] and not offset:
            assert newest[user] in [entry["path"] for entry in reply["entries"]]

    def later_page(user):
        page(user, totals[user] // 2 if totals[user] > 1000 else 1)

    def by_tool(user):
        if old := newest[user]:
            user.call("file_delete", path=old)
        totals[user] += not old
        newest[user] = user.call("file_write", path=f"{folder}a{next(counter)}", content="")["path"]

    def by_code(user):
        old, newest[user] = newest[user], f"{folder}a{next(counter)}"
        user.call("run_python", code=f"import os; os.rename({old!r}, {newest[user]!r})")

    for name, call, before in (
        ("first page", page, None),
        ("a later page", later_page, None),
        ("first page after file_write", page, by_tool),
        ("a later page after code's rename", later_page, by_code),
    ):
        name = f"file_list, 20 and 20,000 files in {layout}, {name}"
        yield compare(name, users, call, before=before, target=target)


def history(lab):
    """The file has three steps behind it, at the start, in the middle and at the end."""
    for count in STEPS:
        workspaces, caller = stored_for(lab, f"steps-{count}")
        chain = {0: ("raw", None), count // 2: ("clean", "raw"), count - 1: ("result", "clean")}
        for n in range(count):
            path, source = chain.get(n, (f"note{n % 20}", None))
            write_step(workspaces, caller, path, str(n), source)

    def trace(user):
        assert len(user.call("file_read", path="result", history=True)["steps"]) == 3

    def one_more_step(user):
        user.call("file_write", path="note0", content=f"more {next(counter)}")

    users, name = [lab.user(f"steps-{n}") for n in STEPS], "A file's history, 50 and 5,000 steps"
    yield compare(name, users, trace)
    yield compare(f"{name}, after a new step", users, trace, before=one_more_step, rounds=20)


def jobs(lab):
    request = JobRequest("", {}, "server", wait=False, key=None)
    for count in JOBS:
        workspaces, caller = stored_for(lab, f"jobs-{count}")
        workspace = workspaces.open(caller, "write")
        for n in range(count):
            spec = JobSpec("run_python", "sandbox", caller, request, time.time())
            (job := workspace.jobs.create(spec)).set_handle({})
            job.finish("succeeded", {"value": str(n)})
    users = {lab.user(f"jobs-{count}"): count for count in JOBS}

    def page(user):
        assert user.call("job_list")["total"] == users[user]

    yield compare("job_list, 30 and 3,000 jobs", list(users), page)


def sessions(lab):
    for count in SESSIONS:
        for name in ("default", *(f"project {n}" for n in range(1, count))):
            write_step(*stored_for(lab, f"sessions-{count}", name), "notes.txt", name)
    users = [lab.user(f"sessions-{count}") for count in SESSIONS]
    assert [user.call("session_list")["total"] for user in users] == list(SESSIONS)

    def write(user):
        user.call("file_write", path="notes.txt", content=str(next(counter)))

    def pause(_):
        time.sleep(0.7)  # A figure that is only reused for a moment must not pass.

    name = "file_write, 10 and 1,000 sessions"
    yield compare(name, users, write)
    yield compare(f"{name}, after a pause", users, write, before=pause, rounds=15)


ROWS = {"python": python, "list": listing, "history": history, "jobs": jobs, "sessions": sessions}


def main(rows):
    if unknown := set(rows) - ROWS.keys():
        sys.exit(f"There is no row {min(unknown)!r}. The rows are: {', '.join(ROWS)}.")
    with (
        tempfile.TemporaryDirectory() as folder,
        Lab(Path(folder), {"limits": {"calls_per_minute": 0}}) as lab,
    ):
        print(f"Medians at the small and at the large size, on {os.cpu_count()} cores")
        met = [is_met for row in rows or ROWS for is_met in ROWS[row](lab)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main(sys.argv[1:])
