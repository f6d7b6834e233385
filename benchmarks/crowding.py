"""One user's small call beside each of another user's heavy loads, under the default settings.

    PYTHONPATH=tests:servers/research/tests .venv/bin/python benchmarks/crowding.py [LOAD ...]

The figure is the call's 95th percentile under the load, over that on the idle labrack just before
and after it. The load's client and the test double of AlphaFold DB stand for other machines, so
each has a process of its own at the lowest priority.
"""

import asyncio
import itertools
import json
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
from lab import Lab
from service_replay import Replay

from labrack_shared import Settings
from labrack_shared.identity import LOCAL_ISSUER, Caller
from labrack_shared.workspace.workspaces import Workspaces

TARGET = 3
MEASURE_SECONDS, PAUSE_SECONDS, MIN_SAMPLES = 12, 0.04, 20
MAX_LOAD_SECONDS = 180
REVISION = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
}
PROCESSES = multiprocessing.get_context("spawn")
numbers = itertools.count()


class Greedy:
    """The load's client. It stays out of the way by speaking plain JSON-RPC."""

    def __init__(self, url, tokens, root):
        self.tokens, self.root = tokens, root
        limits = httpx2.Limits(max_connections=None)
        self.http = httpx2.AsyncClient(base_url=url, timeout=120, verify=False, limits=limits)
        self.jobs = {}

    async def post(self, tool, body, user=0):
        headers = {"authorization": f"Bearer {self.tokens[user]}", "mcp-protocol-version": REVISION}
        headers |= {
            "content-type": "application/json",
            "mcp-method": "tools/call",
            "mcp-name": tool,
        }
        headers |= {"accept": "application/json, text/event-stream"}
        return await self.http.post("/mcp", content=body, headers=headers)

    async def call(self, tool, user=0, **arguments):
        response = await self.post(tool, request_for(tool, arguments), user)
        result = json.loads(response.raise_for_status().text.rpartition("\ndata: ")[2])["result"]
        assert not result.get("isError"), result
        if tool != "job_cancel" and "job_id" in (reply := result["structuredContent"]):
            self.jobs[reply["job_id"]] = user
        return result["structuredContent"]

    async def at_once(self, count, tool, **arguments):
        return await asyncio.gather(*(self.call(tool, **arguments) for _ in range(count)))


def request_for(tool, arguments):
    params = {"name": tool, "arguments": arguments, "_meta": META}
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


# Each load yields once it is under way, and then after each of its rounds.


async def sleeping_interpreters(greedy):
    sleep = {"code": "import time; time.sleep(170)"}
    calls = (greedy.call("run_python", n % 3, session=f"s{n}", **sleep) for n in range(64))
    jobs = [reply["job_id"] for reply in await asyncio.gather(*calls)]
    await asyncio.sleep(1)
    states = [await greedy.call("job_status", greedy.jobs[job], job_id=job) for job in jobs]
    assert sum(status["state"] == "running" for status in states) == 3 * 4, states
    yield


async def large_reads(greedy):
    command = "yes ACGT | head -c 1000000000 > large.txt"
    await greedy.call("run_shell", command=command)
    for n in itertools.count():
        yield
        os.utime(greedy.root / "large.txt", (n, n))  # As if rewritten, so it needs a new hash.
        await greedy.at_once(12, "file_read", path="large.txt")


async def alphafold_batches(greedy):
    batches = [[f"Q{batch:02}{n:03}" for n in range(500)] for batch in range(12)]
    await asyncio.gather(*(greedy.call("alphafold_get", accessions=ids) for ids in batches))
    yield


async def history_reads(greedy):
    while True:
        yield
        await greedy.at_once(6, "file_read", path="note19", history=True)


def store_history(lab, name):
    workspaces = Workspaces(Settings(data_dir=lab.data_dir))
    for n in range(5000):
        workspace = workspaces.open(Caller(LOCAL_ISSUER, name, name), "write", tool="file_write")
        if n:
            workspace.files.open(f"note{(n - 1) % 20}").close()  # Each step depends on the last.
        workspace.files.save(f"note{n % 20}", str(n))
        workspace.step.finish({})


async def busy_loops(greedy):
    command = "for n in $(seq 12); do timeout 170 sh -c 'while :; do :; done' & done; wait"
    await greedy.call("run_shell", command=command)
    yield


async def unknown_keys(greedy):
    body = request_for("file_list", dict.fromkeys((f"key{n}" for n in range(300_000)), 1)).encode()
    while True:
        yield
        assert "error" in (await greedy.post("file_list", body)).text


async def queries(greedy):
    while True:
        yield
        await greedy.at_once(24, "table_query", sql="SELECT 1")


async def queued_cells(greedy):
    await greedy.at_once(4, "run_python", code="import time; time.sleep(170)")
    await greedy.call("job_submit", command="true")
    job = list(greedy.jobs)[-1]
    status = await greedy.call("job_status", job_id=job, wait_seconds=20)
    assert status["state"] == "succeeded", status
    yield


async def queued_jobs(greedy):
    for n in range(100):
        await greedy.call("job_submit", command=f"sleep 170; echo {n}")
    yield


async def plots(greedy):
    await greedy.call("file_write", path="a.csv", content="x,y\n1,2\n2,4\n3,5\n")
    while True:
        yield
        await greedy.at_once(6, "plot", path="a.csv", kind="scatter", x="x", y="y")


async def wide_table(greedy):
    lines = [[f"g{n}" for n in range(20_000)], *[["7"] * 20_000] * 3]
    await greedy.call("file_write", path="w.csv", content="\n".join(map(",".join, lines)))
    while True:
        yield
        reply = await greedy.call("table_query", sql="SELECT sum(g1500) FROM w", paths=["w.csv"])
        assert reply["rows"] == [[21]], reply


def list_files(user):
    assert user.call("file_list")["entries"]


def read_file(user):
    assert user.call("file_read", path="reads.txt")["content"].startswith("ACGT")


def run_python(user):
    assert user.call("run_python", code="1")["value"] == "1"


def look_up(user):
    reply = user.call("alphafold_get", accessions=[f"P{next(numbers):05}"], session="models")
    assert reply["found"] == 1


@dataclass(frozen=True)
class Load:
    title: str
    rounds: Callable
    calls: tuple[Callable, ...] = (list_files,)
    own_call: Callable | None = None
    """One of the same user's."""
    prepare: Callable | None = None
    pause: float = PAUSE_SECONDS


LOADS = {
    "sleep": Load("3 users sleep in 64 interpreters", sleeping_interpreters, (run_python,)),
    "hash": Load("12 reads of a changed 1 GB file", large_reads, (read_file,)),
    "service": Load("12 AlphaFold batches", alphafold_batches, (look_up,), pause=0.5),
    "parsing": Load("12 AlphaFold batches", alphafold_batches),
    "history": Load("6 history reads at 5,000 steps", history_reads, prepare=store_history),
    "loops": Load("12 busy loops", busy_loops, (list_files, run_python)),
    "keys": Load("Calls with 300,000 unknown keys", unknown_keys),
    "queries": Load("24 trivial queries", queries, own_call=list_files),
    "cells": Load("A sleeping cell with 3 behind it", queued_cells, (run_python,)),
    "jobs": Load("100 submitted jobs", queued_jobs),
    "plots": Load("6 plots", plots, (list_files, run_python)),
    "wide": Load("Sums in 20,000 columns", wide_table),
}


def keep_up(name, address, under_way, stopping):
    async def work():
        greedy, deadline = Greedy(*address), time.monotonic() + MAX_LOAD_SECONDS
        try:
            async for _ in LOADS[name].rounds(greedy):
                under_way.set()
                if stopping.is_set() or time.monotonic() > deadline:
                    break
            await asyncio.to_thread(stopping.wait, MAX_LOAD_SECONDS)
        finally:
            for job, user in reversed(greedy.jobs.items()):
                await greedy.call("job_cancel", user, job_id=job)

    os.nice(19)
    asyncio.run(work())


@contextmanager
def under(lab, name):
    users = [name, f"{name}-2", f"{name}-3"]
    root = lab.data_dir / "uploaded_files" / Caller(LOCAL_ISSUER, name).mcp_session_id
    address = lab.url, [lab.token(user) for user in users], root
    under_way, stopping = PROCESSES.Event(), PROCESSES.Event()
    process = PROCESSES.Process(target=keep_up, args=(name, address, under_way, stopping))
    process.start()
    try:
        while not under_way.wait(0.5):
            assert process.is_alive(), "The load failed."
        yield
    finally:
        stopping.set()
        process.join()
    assert process.exitcode == 0, "The load failed."


def sample(probes, seconds, pause, at_least):
    """Milliseconds of each probe, called in turn with random pauses."""
    times, deadline = {name: [] for name in probes}, time.monotonic() + seconds
    while min(map(len, times.values())) < at_least or time.monotonic() < deadline:
        for name, (call, user) in probes.items():
            time.sleep(random.uniform(pause / 2, 3 * pause / 2))
            began = time.perf_counter()
            call(user)
            times[name].append(1000 * (time.perf_counter() - began))
    return times


def p95(times):
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def measure(lab, other, name):
    load = LOADS[name]
    probes = {call.__name__: (call, other) for call in load.calls}
    if load.own_call:
        (own := lab.user(name)).put("a.txt", "a")
        probes[f"their own {load.own_call.__name__}"] = load.own_call, own
    if load.prepare:
        load.prepare(lab, name)
    sample(probes, 0, load.pause, 3)
    before = sample(probes, MEASURE_SECONDS / 2, load.pause, MIN_SAMPLES // 2)
    with under(lab, name):
        loaded = sample(probes, MEASURE_SECONDS, load.pause, MIN_SAMPLES)
    time.sleep(1)
    after = sample(probes, MEASURE_SECONDS / 2, load.pause, MIN_SAMPLES // 2)
    for probe, times in loaded.items():
        idle, busy = p95(before[probe] + after[probe]), p95(times)
        verdict = f"at most {TARGET}: {'met' if busy <= TARGET * idle else 'MISSED'}"
        figures = f"{idle:.1f} ms idle, {busy:.1f} ms, {busy / idle:.2f} times ({verdict})"
        print(f"{load.title}; {probe}: {figures}", flush=True)
        yield busy <= TARGET * idle


def serve_models(addresses, stopping):
    """A test double of AlphaFold DB: every protein has 400 residues of 8 atoms each."""
    names = "group_PDB id label_atom_id label_comp_id label_seq_id Cartn_x Cartn_y Cartn_z"
    columns = [f"_atom_site.{name}" for name in (*names.split(), "occupancy", "B_iso_or_equiv")]
    atoms = itertools.product(range(1, 401), ("N", "CA", "C", "O", "CB", "CG", "CD1", "CD2"))
    rows = [f"ATOM {n} {a} LEU {r} 1.234 5.678 9.012 1.0 90" for n, (r, a) in enumerate(atoms)]

    def prediction(request):
        name = f"AF-{(accession := request.path.rpartition('/')[2])}-F1"
        model = {"modelEntityId": name, "uniprotAccession": accession, "latestVersion": 6}
        model |= {"sequenceStart": 1, "sequenceEnd": 400}
        return [model | {"cifUrl": f"{replay.url}/alphafold/files/{name}-model_v6.cif"}]

    os.nice(19)
    with Replay() as replay:
        replay.on("/alphafold/api/prediction/.*", prediction)
        replay.on("/alphafold/files/.*", "\n".join(["data_model", "loop_", *columns, *rows]))
        addresses.put(f"{replay.url}/alphafold")
        stopping.wait()


def main(names):
    if unknown := set(names) - LOADS.keys():
        sys.exit(f"There is no load {min(unknown)!r}. The loads are: {', '.join(LOADS)}.")
    addresses, stopping = PROCESSES.Queue(), PROCESSES.Event()
    PROCESSES.Process(target=serve_models, args=(addresses, stopping), daemon=True).start()
    env = {"LABRACK_ALPHAFOLD_URL": addresses.get(timeout=60)}
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder), env=env) as lab:
        other = lab.user("other")
        other.put("reads.txt", "ACGT\n" * 80_000)
        print(f"95th percentiles, on {os.cpu_count()} cores")
        met = [is_met for name in names or LOADS for is_met in measure(lab, other, name)]
    stopping.set()
    sys.exit(not all(met))


if __name__ == "__main__":
    main(sys.argv[1:])
