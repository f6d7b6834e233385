"""Killing each part, and filling the disk, while several users are at work."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack, closing, suppress

import httpx2
import pytest
from gateway_rig import Rig, error_of
from lab import environment
from page_reader import Reader
from split_lab import PARTS, SplitLab
from workload import Administrator, Scientist, attempts_of, working

from labrack_cli.local_lab import claim_data_folder
from labrack_shared.testing import eventually

pytestmark = [pytest.mark.heavy, pytest.mark.xdist_group("faults")]

NEEDS = {
    "write": "research",
    "read": "research",
    "pipelines": "hpc",
    "python": "sandbox",
    "calculate": "sandbox",
    "upload": "gateway",
    "download": "gateway",
    "list_tools": "gateway",
    "register": "redis",
}
"""The part that each task needs, beside the gateway."""
CONFIG = {"jobs": {"after_seconds": 1.5}, "outbound": {"allowed_hosts": ["127.0.0.1"]}}
FULL = "labrack's data disk is full."
PATIENCE = 120
# The real blastp, which waits for as long as a file exists. So a job is certain to be under way.
HELD_BLAST = """#!/bin/sh
for _ in $(seq 3000); do [ -e '{hold}' ] && sleep 0.1; done
exec '{blastp}' "$@"
"""


class Crowd:
    """A lab, three scientists and an administrator."""

    def __init__(self, stack, folder):
        self.hold = folder / "hold"
        blastp = folder / "bin" / "blastp"
        blastp.parent.mkdir()
        blastp.write_text(HELD_BLAST.format(hold=self.hold, blastp=shutil.which("blastp")))
        blastp.chmod(0o755)
        path = f"{blastp.parent}:{environment()['PATH']}"
        self.lab = stack.enter_context(SplitLab(folder, CONFIG, env={"PATH": path}))
        stack.callback(self.hold.unlink, missing_ok=True)
        tasks = dict.fromkeys(NEEDS.keys() - {"register"}, 1)
        self.scientists = [
            Scientist(self.lab, name, dict(sorted(tasks.items())), follows_jobs=False)
            for name in ("alice", "bob", "carol")
        ]
        self.admin = Administrator(self.lab)
        self.workers = [*self.scientists, self.admin]

    def start_held_blast(self, scientist):
        self.hold.touch()
        arguments = scientist.blast_arguments()
        # Only a long query gets a process of its own.
        arguments["query"] = "".join(f">q{n}\n{arguments['query']}\n" for n in range(50))
        job_id = scientist.user.call("blast_search", **arguments)["job_id"]
        # On a slow machine the call itself can become a job, whose result is the search's job.
        if not list(self.lab.data_dir.glob(f"sessions/*/jobs/{job_id}/settings.json")):
            job_id = scientist.user.wait(job_id, PATIENCE)["result"]["job_id"]
        return job_id

    def until_every_task(self, since, *, works=False):
        """Wait until each task has been tried from that moment on, or until each has worked."""

        def done():
            assert [wrong for worker in self.workers for wrong in worker.wrong] == []
            tried = attempts_of(self.workers, since)
            return {a.task for a in tried if not (works and a.failure)} == NEEDS.keys()

        eventually(done, PATIENCE)

    def check_nothing_is_lost_or_mixed_up(self):
        assert [wrong for worker in self.workers for wrong in worker.wrong] == []
        for scientist in self.scientists:
            assert scientist.kept and scientist.missing_files() == []
        assert self.admin.registered and self.admin.missing_registrations() == set()

    def metric(self, name):
        lines = self.admin.user.http.get("/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


def test_each_part_is_killed_in_turn(tmp_path):
    with ExitStack() as stack:
        crowd = Crowd(stack, tmp_path)
        lab, (alice, bob, _) = crowd.lab, crowd.scientists
        job_id = crowd.start_held_blast(alice)
        with working(crowd.scientists, 0.03), working([crowd.admin], 0.2):
            crowd.until_every_task(0, works=True)
            for part in PARTS:
                take_down_and_back(crowd, part)
                assert alice.user.call("job_status", job_id=job_id)["state"] == "running"
        crowd.check_nothing_is_lost_or_mixed_up()

        crowd.hold.unlink()
        assert "alice" in alice.user.wait(job_id)["result"]["hits"][0].values()
        assert bob.user.fails("job_status", job_id=job_id).code == "not_found"
        lab.kill("gateway")  # What it knows now it must have from Redis, which was killed last.
        lab.launch("gateway")
        lab.wait_ready()
        assert crowd.admin.missing_registrations() == set()


def take_down_and_back(crowd, part):
    lab, gauge = crowd.lab, f'labrack_server_up{{server="{part}"}}'
    before = time.monotonic()
    crowd.until_every_task(before, works=True)
    lab.kill(part)
    killed = time.monotonic()
    crowd.until_every_task(killed)
    if part != "gateway":
        eventually(lambda: crowd.metric("labrack_store_up" if part == "redis" else gauge) == 0)
    while_down = attempts_of(crowd.workers, killed)
    lab.launch(part)
    eventually(lambda: lab.answers(part), PATIENCE)
    lab.wait_ready()
    crowd.until_every_task(time.monotonic(), works=True)

    for attempt in while_down:
        assert bool(attempt.failure) == (part in ("gateway", NEEDS[attempt.task])), attempt
    if part != "gateway":
        for attempt in attempts_of(crowd.workers, before):
            if attempt.failure:
                assert NEEDS[attempt.task] == part and part in attempt.failure.lower(), attempt
    if part not in ("gateway", "redis"):
        eventually(lambda: crowd.metric(gauge) == 1)
        status = next(s for s in crowd.admin.overview()["servers"] if s["name"] == part)
        assert (status["state"], status["error"]) == ("ready", None)
        assert part in status["last_error"]["message"] and status["last_error_at"]


@pytest.fixture
def small_disk(tmp_path):
    assert os.geteuid() == 0, "This test mounts a small disk, which takes root."
    disk = tmp_path / "data"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        for _ in range(20_000):
            filler.write(bytes(4096))
    assert shutil.disk_usage(disk).free < 10**6


def test_a_gateway_on_sqlite_starts_on_a_full_disk(small_disk):
    with Rig(small_disk.parent) as rig:
        first = rig.gateway()
        first.allow("run_*", "analysts")
        first.admin.put("/v1/files/a.bin", content=bytes(10**6)).raise_for_status()
        first.stop()
        fill(small_disk)
        with claim_data_folder(small_disk, "http://127.0.0.1:9"):
            second = rig.gateway()
        refused = second.admin.put("/v1/admin/tools/run_*/acl", json={"allowed_groups": []})
        assert "disk is full" in error_of(refused)[2]
        (rule,) = second.admin.get("/v1/admin/tools/list").json()["rules"]
        assert rule["allowed_groups"] == ["analysts"]
        status, _, message = error_of(second.admin.delete("/v1/files/a.bin"))
        assert (status, "the data disk is full" in message) == (507, True)
        assert second.admin.get("/v1/files/a.bin").content == bytes(10**6)
        second.admin.post("/v1/purge/files", json={"path": "a.bin"}).raise_for_status()
        # The download closes the file just after its last byte, and holds its room until then.
        eventually(lambda: shutil.disk_usage(small_disk).free > 500_000)
        second.allow("run_*")


def test_the_page_deletes_on_a_full_disk_and_says_what_it_did(small_disk):
    with Rig(small_disk.parent) as rig:
        gateway = rig.gateway(servers=rig.built_in())
        alice = Reader(gateway, "alice")
        gateway.http(gateway.token("alice")).put("/v1/files/a.txt", content=b"a")
        fill(small_disk)
        alice.post("/files/delete", path="a.txt")
        assert (alice.status, alice.response.url.path) == (507, "/files/purge")
        assert "the data disk is full" in alice.text
        alice.post("/files/purge", path="a.txt", with_files=True)
        assert "Deleted for good: “a.txt”" in alice.text
        alice.http.close()


def test_the_data_disk_fills_up(tmp_path, small_disk):
    with ExitStack() as stack:
        crowd = Crowd(stack, tmp_path)
        lab, alice, dave = crowd.lab, crowd.scientists[0], crowd.lab.user("dave")
        for path, content in {"wait": b"", "old.txt": b"old", "big/a.bin": bytes(10**7)}.items():
            dave.put(path, content)
        blast = crowd.start_held_blast(alice)
        waits = (
            "import os, time\nwhile os.path.exists('wait'): time.sleep(0.05)\nprint('on'); 6 * 7"
        )
        code = dave.call("run_python", code=waits)["job_id"]
        erin = lab.user("erin")
        erin.put("a.txt", b"closed")
        erin.call("session_close")
        stack.enter_context(closing((page := Reader(lab, "erin")).http))

        with working(crowd.scientists, 0.03), working([crowd.admin], 0.2):
            crowd.until_every_task(0, works=True)
            fill(small_disk)
            crowd.until_every_task(time.monotonic())
        fill(small_disk)
        for attempt in attempts_of(crowd.workers):
            is_write = attempt.task in ("write", "upload", "python")
            assert attempt.failure is None or (is_write and attempt.failure == FULL), attempt

        large = "x" * 2_000_000
        assert dave.fails("file_write", path="old.txt", content=large).message == FULL
        with pytest.raises(httpx2.HTTPStatusError) as refused:
            dave.put("old.txt", large.encode())
        assert refused.value.response.json()["error"]["message"] == FULL
        assert dave.get("old.txt") == b"old"
        writes = "open('large', 'wb').write(bytes(2 * 10**6))"
        assert alice.user.fails("run_python", code=writes).message == FULL
        query = {"sql": "SELECT * FROM doses, range(1000000)", "paths": ["doses.csv"]}
        assert FULL in alice.user.fails("table_query", **query).message
        assert erin.result("file_read", path="a.txt")["content"] == "closed"
        assert crowd.metric("labrack_disk_free_bytes") < 10**6
        assert "Delete the session for good" in page.follow("Files").press("Delete").text

        # Both jobs reach their end, and have nowhere to say so.
        fill(small_disk)
        dave.result("file_delete", path="wait")
        crowd.hold.unlink()
        lab.kill("gateway")
        lab.launch("gateway")
        lab.wait_ready()

        assert "'big/a.bin' was left as it is" in dave.fails("file_delete", path="big").message
        dave.http.post("/v1/purge/files", json={"path": "big"}).raise_for_status()
        assert dave.wait(code)["result"]["value"] == "42"
        status = alice.user.wait(blast)
        assert status["state"] == "succeeded" or FULL in status["error"]["message"], status
        with working(crowd.workers, 0.03):
            crowd.until_every_task(time.monotonic(), works=True)
        crowd.check_nothing_is_lost_or_mixed_up()
        found = crowd.admin.user.http.get("/v1/admin/audit", params={"user": "dave"}).json()
        calls = [record for record in found["records"] if record["action"] == "tools/call"]
        assert calls[0]["target"] == "job_status"
