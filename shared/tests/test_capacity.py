"""Sharing memory and CPU among users. What needs interpreters is in the sandbox server's tests."""

import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from labrack_shared.capacity.cgroups import own_cgroup
from labrack_shared.capacity.memory import Memory, giving_way
from labrack_shared.capacity.monitor import CapacityMonitor, monitoring_process
from labrack_shared.capacity.priorities import Priorities, cores_for_greedy
from labrack_shared.capacity.process_trees import ProcessTrees
from labrack_shared.capacity.reports import Demand
from labrack_shared.capacity.user_groups import user_groups
from labrack_shared.capacity.work import NICE, Work, demote
from labrack_shared.errors import LimitExceeded
from labrack_shared.settings import Settings
from labrack_shared.testing import eventually
from labrack_shared.worker import Worker

MB = 10**6


def demand(name, state, megabytes, used_at=0):
    return Demand(name, name.rstrip("0123456789"), state, megabytes * MB, used_at)


def test_the_largest_user_gives_way_with_what_has_been_idle_longest():
    demands = [
        demand("ann", "idle", 30),
        demand("bob1", "idle", 20, 2),
        demand("bob2", "idle", 20, 1),
    ]
    demands += [demand("bob3", "running", 30), demand("cy", "starting", 10)]
    assert giving_way(demands, 110 * MB) == {}
    ((name, why),) = giving_way(demands, 105 * MB).items()
    assert name == "bob2"
    assert "held 70" in why.message and "your share is 35" in why.message
    assert {*giving_way(demands, 70 * MB)} == {"bob1", "bob2"}


def test_a_start_is_refused_before_its_users_running_code_ends():
    demands = [demand("ann1", "running", 95), demand("ann2", "starting", 10)]
    assert {*giving_way(demands, 100 * MB)} == {"ann2"}


def test_idle_interpreters_stay_if_running_code_has_to_go_anyway():
    demands = [
        demand("ann1", "idle", 20),
        demand("ann2", "running", 500),
        demand("bob", "ending", 900),
    ]
    assert {*giving_way(demands, 100 * MB)} == {"ann2"}


def test_nobody_within_their_share_gives_way_and_the_rest_fits():
    draw = random.Random(0)
    for _ in range(300):
        states = draw.choices(["idle", "starting", "running"], k=draw.randint(1, 20))
        demands = [
            demand(f"{draw.choice('abcde')}{n}", state, draw.choice([10, 20, 300]), draw.random())
            for n, state in enumerate(states)
        ]
        room, held = draw.randint(50, 2000) * MB, Counter()
        for each in demands:
            held[each.user] += each.memory
        ending = giving_way(demands, room)
        assert all(held[each.user] > room / len(held) for each in demands if each.id in ending)
        assert sum(each.memory for each in demands if each.id not in ending) <= room


def system(folder, membership, mount, files):
    """A /proc, and the cgroup file system that it names."""
    escaped = str(folder / "cgroup fs").replace(" ", r"\040")
    files = {f"cgroup fs/{name}": text for name, text in files.items()}
    files["proc/self/cgroup"] = membership
    files["proc/self/mountinfo"] = f"1 0 0:1 / / rw - ext4 /dev/a rw\n{mount.format(escaped)}\n"
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(str(text))
    return folder / "proc"


V2_MOUNT = "2 1 0:2 / {} rw shared:4 - cgroup2 cgroup2 rw"
CONTAINERS = {
    "v1, mounted at its own cgroup": (
        "4:memory:/docker/a\n0::/",
        "2 1 0:2 /docker/a {} ro - cgroup cgroup rw,memory",
        {
            "memory.limit_in_bytes": 800 * MB,
            "memory.usage_in_bytes": 700 * MB,
            "memory.stat": f"total_inactive_file {150 * MB}\ntotal_active_file {50 * MB}",
        },
    ),
    "v2, limited by an ancestor": (
        "0::/lab.slice/labrack.service",
        V2_MOUNT,
        {
            "lab.slice/labrack.service/memory.max": "max",
            "lab.slice/memory.max": 800 * MB,
            "lab.slice/memory.current": 700 * MB,
            "lab.slice/memory.stat": f"anon 1\ninactive_file {150 * MB}\nactive_file {50 * MB}",
        },
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_room_is_what_is_held_and_what_a_cgroup_has_left(tmp_path, container):
    proc = system(tmp_path, *CONTAINERS[container])
    assert Memory(None, proc).room(held=400 * MB) == (400 + 300 - 200) * MB
    assert Memory(450 * MB, proc).room(held=400 * MB) == 450 * MB


def test_a_delegated_cgroup_gets_threaded_groups_and_keeps_its_own_limits(tmp_path):
    own = {"cgroup.controllers": "cpu memory", "cgroup.procs": "", "cpu.weight": 100}
    own["cgroup.type"] = "domain"
    proc = system(tmp_path, "0::/unit", V2_MOUNT, {f"unit/{k}": v for k, v in own.items()})
    user_groups(proc).add("ann", 123)
    unit = tmp_path / "cgroup fs/unit"
    found = {str(f.relative_to(unit)): f.read_text() for f in unit.rglob("*") if f.is_file()}
    assert found == {name: str(text) for name, text in own.items()} | {
        "cgroup.subtree_control": "+cpu",
        "labrack-users/cgroup.type": "threaded",
        "labrack-users/cgroup.subtree_control": "+cpu",
        "labrack-users/ann/cgroup.type": "threaded",
        "labrack-users/ann/cgroup.procs": "123",
    }


def test_without_the_cpu_controller_no_cgroup_is_made(tmp_path):
    files = {"unit/cgroup.controllers": "memory pids", "unit/cgroup.procs": ""}
    assert user_groups(system(tmp_path, "0::/unit", V2_MOUNT, files)) is None
    assert len(list((tmp_path / "cgroup fs/unit").iterdir())) == 2


def test_the_topmost_cgroup_of_version_2_is_left_alone(tmp_path):
    files = {"cgroup.controllers": "cpu memory", "cgroup.procs": ""}
    assert user_groups(system(tmp_path, "0::/", V2_MOUNT, files)) is None
    assert len(list((tmp_path / "cgroup fs").iterdir())) == 2


def test_a_user_with_too_much_weight_is_kept_to_their_cores_only_while_another_wants_one():
    def cores(*demands, count=2):
        return cores_for_greedy(demands, list(range(count)), now=100)

    greedy = Demand("1", "ann", "running", 0, threads=12, units=12, weight=12)
    modest = Demand("2", "bob", "running", 0, threads=1, units=1, weight=1)
    assert cores(greedy) == cores(greedy, Demand("2", "bob", "idle", 0, used_at=0)) == {}
    assert cores(greedy, modest) == cores(greedy, Demand("2", "bob", "idle", 0, 99)) == {"ann": [1]}
    assert cores(greedy, modest, count=4) == {"ann": [1, 2, 3]}
    assert cores(greedy, modest, count=16) == cores(greedy._replace(weight=1), modest) == {}
    assert sorted(cores(greedy, greedy._replace(user="cy")).values()) == [[0], [1]]


@contextmanager
def child(*command):
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.as_root
def test_a_users_share_is_divided_among_their_busy_processes():
    priorities, trees = Priorities(), ProcessTrees()

    def nice_of(process):
        if priorities.has_autogroups:
            return int(Path(f"/proc/{process.pid}/autogroup").read_text().split()[-1])
        return psutil.Process(process.pid).nice()

    with ExitStack() as stack:
        loops = [stack.enter_context(child("sh", "-c", "while :; do :; done")) for _ in range(2)]
        for loop in loops:
            demote(loop.pid, None)
        works = {loop.pid: Work(user, loop.pid) for loop, user in zip(loops, "ab", strict=True)}
        # So many that the machine is full, in another process of labrack's.
        elsewhere = Demand("0", "a", "running", 0, threads=os.cpu_count(), units=3, weight=0.5)

        def has_settled():
            found = {works[pid]: tree for pid, tree in trees.below(works).items()}
            figures = priorities.sample(found)
            own = [Demand(w.id, w.user, "running", 0, 0, *figures[w]) for w in found]
            priorities.share(found, [elsewhere, *own])
            priorities.set_autogroups()
            return nice_of(loops[1]) > 0 and nice_of(loops[0]) - nice_of(loops[1]) == 6

        assert eventually(has_settled)  # Six levels are a quarter of the weight.


def test_a_greedy_user_gets_all_cores_back_when_nobody_else_wants_one():
    priorities, cores = Priorities(), os.sched_getaffinity(0)
    greedy = Demand("1", "ann", "running", 0, threads=3 * len(cores), units=12, weight=12)
    modest = Demand("2", "bob", "running", 0, threads=1, units=1, weight=1)
    with child("sleep", "60") as process:
        trees = {Work("ann", process.pid): ProcessTrees().below([process.pid])[process.pid]}
        priorities.share(trees, [greedy, modest])
        assert len(os.sched_getaffinity(process.pid)) == max(1, len(cores) - 1)
        priorities.share(trees, [greedy])
        assert os.sched_getaffinity(process.pid) == cores


@pytest.mark.as_root
def test_work_is_first_to_be_killed_and_has_its_users_cgroup_while_it_lives(tmp_path):
    with CapacityMonitor(Settings(data_dir=tmp_path)), child("sleep", "60") as process:
        demote(process.pid, tmp_path.name)
        assert Path(f"/proc/{process.pid}/oom_score_adj").read_text() == "1000\n"
        assert psutil.Process(process.pid).nice() >= NICE
        groups = Path(f"/proc/{process.pid}/cgroup").read_text()
        assert (f"/labrack-users/{tmp_path.name}\n" in groups) == bool(user_groups())
    assert not (own_cgroup("cpu").folder / "labrack-users" / tmp_path.name).exists()


@pytest.mark.heavy
def test_work_of_another_process_counts_until_that_is_killed(tmp_path):
    code = f"""if True:
        import time
        from labrack_shared.capacity.monitor import *
        with CapacityMonitor(Settings(data_dir={str(tmp_path)!r})) as monitor:
            with monitor.watching(Work("bob", memory=40 * 10**6)):
                time.sleep(60)"""
    monitor = CapacityMonitor(Settings(data_dir=tmp_path, sandbox={"total_memory": "100MB"}))

    def is_refused():
        with monitor.watching(Work("ann", state="starting", memory=70 * MB)) as work:
            monitor.make_room()
        return work.must_end.done()

    with child(sys.executable, "-c", code):
        assert eventually(is_refused)
    assert not is_refused()


def test_a_worker_gives_way_and_says_why(tmp_path):
    settings = Settings(data_dir=tmp_path, sandbox={"total_memory": "50MB"})
    hold = "import time; data = b'x' * 80_000_000; time.sleep(60)"
    refused = pytest.raises(LimitExceeded, match="furthest over your share")
    with monitoring_process(settings), Worker(tmp_path, 120, 10**9) as worker, refused:
        worker.run("Holding", subprocess.getoutput, cmd=f'{sys.executable} -c "{hold}"')


def test_a_job_or_worker_is_measured_again_before_anything_gives_way(tmp_path):
    monitor = CapacityMonitor(Settings(data_dir=tmp_path, sandbox={"total_memory": "100MB"}))
    with (
        child("sleep", "60") as process,
        monitor.watching(Work("bob", process.pid, memory=90 * MB)) as shrunk,
        monitor.watching(Work("ann", state="starting", memory=20 * MB, is_box=True)) as new,
    ):
        monitor.make_room()
    assert not shrunk.must_end.done() and not new.must_end.done()


def test_a_system_without_affinity_as_macos_is_left_to_its_scheduler(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity")
    priorities = Priorities()
    priorities.share({}, [Demand("1", "ann", "running", 0, threads=12, units=12, weight=12)])
    assert not priorities.confined and not priorities.set_autogroups()
