"""Users at work, on synthetic data, for the fault tests and the benchmarks.

All users use the same session and the same paths, with content that names its owner. So every
answer is checked, and one that crossed between users would be wrong.
"""

import random
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

import httpx2
from mcp.shared.exceptions import MCPError

from labrack_shared.protocol.jobs import is_job_reference
from labrack_shared.testing.harness import ToolFailed

FILES_EACH = 40
MAX_SECONDS = 3600


@dataclass(frozen=True)
class Attempt:
    user: str
    task: str
    began: float
    ended: float
    failure: str | None
    """What the user was told."""


class BecameJob(Exception):
    pass


class Worker:
    """Does the tasks in `weights`, which are its methods, in a seeded random order."""

    def __init__(self, name, user, weights):
        self.name, self.user, self.weights = name, user, weights
        self.attempts, self.wrong = [], []
        self._random, self._numbers = random.Random(name), count()

    def attempt(self, task):
        began, failure = time.monotonic(), None
        try:
            getattr(self, task)(next(self._numbers))
        except BecameJob:
            return
        except ToolFailed as error:
            failure = error.message
        except httpx2.HTTPStatusError as error:
            failure = error.response.json()["error"]["message"]
        except (httpx2.TransportError, MCPError) as error:
            failure = f"No answer from the gateway: {error!r}"
        except Exception as error:  # noqa: BLE001 - a thread has nobody to raise it to
            self.wrong.append(f"{self.name}, {task}: {error!r}")
            return
        self.attempts.append(Attempt(self.name, task, began, time.monotonic(), failure))

    def work(self, stopping, pause):
        deadline = time.monotonic() + MAX_SECONDS
        while not stopping.wait(self._random.uniform(0, 2 * pause)) and time.monotonic() < deadline:
            self.attempt(*self._random.choices(list(self.weights), self.weights.values()))


class Scientist(Worker):
    def __init__(self, lab, name, weights, *, follows_jobs=True, **options):
        super().__init__(name, lab.user(name, **options), weights)
        self.kept = {}
        """What each acknowledged file may hold: that, or a later write that got no answer."""
        self._follows_jobs = follows_jobs
        self._protein = "M" + "".join(self._random.choices("ACDEFGHIKLMNPQRSTVWY", k=119))
        self._dose = self._random.randrange(1, 10**6)
        self.user.put("owner.txt", f"The cultures of {name} grew overnight.".encode())
        self.user.put("proteins.fasta", f">{name}\n{self._protein}\n".encode())
        self.user.put("doses.csv", f"owner,dose,size\n{name},{self._dose},2\n{name},1,3\n".encode())

    def blast_arguments(self):
        return {"query": self._protein, "database": "proteins.fasta"}

    def missing_files(self):
        def holds(path):
            return self.user.http.get(f"/v1/files/{path}").content

        return [path for path, contents in self.kept.items() if holds(path) not in contents]

    def write(self, number):
        with self._keeping("notes", number) as (path, content):
            self._call("file_write", path=path, content=content.decode())

    def upload(self, number):
        with self._keeping("uploads", number, copies=2000) as (path, content):
            self.user.put(path, content)

    def read(self, _):
        content = self._call("file_read", path="owner.txt")["content"]
        assert f" {self.name} " in content, content

    def download(self, _):
        path = self._random.choice(list(self.kept) or ["owner.txt"])
        content = self.user.get(path)
        assert content in self.kept.get(path, {content}) and self.name.encode() in content, path

    def list_files(self, _):
        assert "owner.txt" in [entry["path"] for entry in self._call("file_list")["entries"]]

    def list_tools(self, _):
        assert {"file_read", "pipeline_list", "run_python"} <= self.user.tools().keys()

    def python(self, number):
        path = f"computed-{number % FILES_EACH}.txt"
        # Into place by a rename, as code that may be killed has to.
        code = f"""import os
owner = globals().get("owner") or open("owner.txt").read().split()[3]
with open("draft", "w") as draft: draft.write(owner + " {number}")
os.replace("draft", {path!r})
owner"""
        with self._expecting(path, f"{self.name} {number}".encode()):
            value = self._call("run_python", code=code)["value"]
            assert value == repr(self.name), value

    def calculate(self, number):
        reply = self._call("calculate", expression=f"{self._dose} + {number}")
        assert reply["value"] == self._dose + number, reply

    def pipelines(self, _):
        assert "sequence_stats" in [p["name"] for p in self._call("pipeline_list")["pipelines"]]

    def query(self, _):
        sql = "SELECT owner, sum(dose) FROM doses GROUP BY owner"
        rows = self._call("table_query", sql=sql, paths=["doses.csv"])["rows"]
        assert rows == [[self.name, self._dose + 1]], rows

    def plot(self, _):
        self._call("plot", path="doses.csv", kind="scatter", x="dose", y="size", output="dose.png")
        assert self.user.get("dose.png").startswith(b"\x89PNG")

    def blast(self, _):
        hits = self._call("blast_search", **self.blast_arguments())["hits"]
        assert len(hits) == 1 and self.name in hits[0].values(), hits

    def index(self, _):
        self._call("document_index", paths=["owner.txt"])

    def search(self, _):
        hits = self._call("document_search", query="cultures")["hits"]
        assert [f" {self.name} " in hit["text"] for hit in hits] == [True], hits

    def _call(self, tool, **arguments):
        reply = (self.user.result if self._follows_jobs else self.user.call)(tool, **arguments)
        if is_job_reference(reply):
            raise BecameJob
        return reply

    def _keeping(self, folder, number, copies=1):
        content = f"{self.name} {number}\n".encode() * copies
        return self._expecting(f"{folder}/{number % FILES_EACH}.txt", content)

    @contextmanager
    def _expecting(self, path, content):
        self.kept.get(path, set()).add(content)
        yield path, content
        self.kept[path] = {content}


class Administrator(Worker):
    """Registers tools that are never called, which is work for the store."""

    def __init__(self, lab):
        super().__init__("root", lab.user("root", ["admin"]), {"register": 1})
        self.registered = set()

    def register(self, number):
        name = f"hook{number}"
        tool = {"name": name, "type": "http", "endpoint": "http://127.0.0.1:9/"}
        tool |= {"description": "Synthetic.", "allowed_groups": [f"group{number}"]}
        self.user.http.post("/v1/admin/tools/register", json=tool).raise_for_status()
        self.registered.add((name, f"group{number}"))

    def overview(self):
        return self.user.http.get("/v1/admin/tools/list").raise_for_status().json()

    def missing_registrations(self):
        listed = {(s["name"], *s["allowed_groups"]) for s in self.overview()["servers"]}
        return self.registered - listed


@contextmanager
def working(workers, pause):
    """Each in a thread, with about `pause` seconds between tasks."""
    stopping = threading.Event()
    threads = [threading.Thread(target=w.work, args=(stopping, pause)) for w in workers]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def attempts_of(workers, since=0):
    return [a for worker in workers for a in list(worker.attempts) if a.began >= since]
