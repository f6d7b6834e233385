"""What every call to a service gets: retries, rate limits, a cache, caps and named errors."""

import gzip
import subprocess
import sys
import threading
import time

import pytest
from service_replay import HANG_UP, Replay, Reply, call_of

from labrack_research.net.service import connect
from labrack_research.settings import Endpoint

SEARCH = "/europepmc/search"
NO_PAPERS = {"hitCount": 0, "resultList": {"result": []}}
CALLS = [
    ("UniProt", "uniprot_search", {"query": "x"}),
    ("UniProt", "uniprot_get", {"accessions": ["P69905", "P68871"]}),
    ("UniProt", "uniprot_map_ids", {"ids": ["P69905"], "from_db": "UniProtKB", "to_db": "PDB"}),
    ("PubChem", "pubchem_search", {"query": "water"}),
    ("PubChem", "pubchem_get", {"cids": [1]}),
    ("AlphaFold DB", "alphafold_get", {"accessions": ["P69905"]}),
    ("RCSB PDB", "pdb_search", {"query": "x"}),
    ("RCSB PDB", "pdb_get", {"ids": ["4HHB"]}),
    ("Europe PMC", "literature_search", {"query": "x"}),
    ("SearXNG", "web_search", {"query": "x"}),
]


@pytest.mark.parametrize(
    "answer",
    [Reply("Busy", 503), HANG_UP, Reply("<html>Maintenance</html>"), Reply({"renamed": []})],
    ids=["503", "hang-up", "html", "other-json"],
)
def test_an_outage_or_a_strange_reply_is_an_error_that_names_the_service(scientist, replay, answer):
    replay.on(".*", answer)
    for service, tool, arguments in CALLS:
        failure = scientist.fails(tool, **arguments)
        assert (failure.code, failure.message[: len(service)]) == ("unavailable", service), tool


def test_passing_faults_are_retried(scientist, replay):
    cut_short = Reply("{", 200, {"Content-Length": 99})
    replay.on(SEARCH, Reply(status=502), HANG_UP, cut_short, NO_PAPERS)
    assert scientist.result("literature_search", query="x")["total"] == 0
    assert len(replay.requests) == 4


@pytest.mark.parametrize("seconds", [1, 0.4])
def test_retry_after_is_honoured(scientist_with, replay, seconds):
    replay.on(SEARCH, Reply("", 429, {"Retry-After": seconds}), NO_PAPERS)
    assert scientist_with().result("literature_search", query="x")["total"] == 0
    first, second = replay.requests
    assert second.time - first.time >= seconds


def test_a_long_retry_after_is_reported_and_binds_other_users(scientist_with, replay):
    alice = scientist_with()
    replay.on(SEARCH, Reply("", 429, {"Retry-After": 1800}))
    assert "1800 s" in alice.fails("literature_search", query="x").next_step
    assert alice.harness.user("bob").fails("literature_search", query="y").code == "rate_limited"
    assert len(replay.requests) == 1


def test_a_batch_keeps_what_it_has_and_stops_asking_a_dead_service(scientist, replay):
    def first_only(request):
        if request.values["cid"].split(",")[0] != "1":
            return Reply(status=503)
        properties = {"Properties": [{"CID": n, "SMILES": "C"} for n in range(1, 101)]}
        return {"PropertyTable": properties, "InformationList": {"Information": []}}

    replay.on("/pubchem/.*", first_only)
    reply = scientist.result("pubchem_get", cids=list(range(1, 1001)))
    assert (reply["found"], reply["failed"]) == (100, 900)
    assert reply["failures"][0]["code"] == "unavailable"
    assert len(replay.requests) == 2 + 2 * 4


PACED = """
import contextlib, sys, threading
from pathlib import Path
from types import SimpleNamespace as Double
from labrack_research.net.rate_limit import ServiceRateLimit
call = Double(settings=Double(data_dir=Path(sys.argv[1])), cancelled=threading.Event(),
              raise_if_cancelled=lambda: None, waiting=contextlib.nullcontext,
              caller=Double(user_id="job"))
print(flush=True)
input()
for _ in range(5):
    ServiceRateLimit(call, "Europe PMC", 0.1).wait()
"""


def test_one_rate_limit_holds_across_users_and_processes(scientist_with, replay):
    harness = scientist_with(europepmc={"requests_per_second": 10}).harness
    replay.on(SEARCH, NO_PAPERS)
    harness.user("warm").result("literature_search", query="x")
    users = [harness.user(f"user{n}") for n in range(5)]
    threads = [
        threading.Thread(target=user.result, args=["literature_search"], kwargs={"query": "x"})
        for user in users
    ]
    command = [sys.executable, "-c", PACED, harness.settings.data_dir]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        began = time.time()
        for thread in threads:
            thread.start()
        job.communicate(b"\n")
    for thread in threads:
        thread.join()
    # Ten turns have nine gaps. A slow machine only makes them longer.
    assert time.time() - began >= 0.9
    assert (len(replay.requests), job.returncode) == (6, 0)


def test_the_cache_is_on_disk_and_private_and_keeps_the_time_fetched(scientist_with, replay):
    alice = scientist_with()
    alice.files.save("notes.txt", "The session exists.")
    replay.on(
        SEARCH,
        Reply(
            gzip.compress(b'{"hitCount": 0, "resultList": {"result": []}}'),
            200,
            {"Content-Encoding": "gzip"},
        ),
    )
    first = alice.result("literature_search", query="x")
    alice.harness.restart()
    time.sleep(1)
    again = alice.result("literature_search", query="x")
    assert again["fetched_at"] <= first["fetched_at"] and len(replay.requests) == 1
    bobs = alice.harness.user("bob").result("literature_search", query="x")
    assert bobs["fetched_at"] > first["fetched_at"]
    assert len(replay.requests) == 2


@pytest.mark.parametrize("seconds", [0, 0.001])
def test_the_cache_expires_or_is_off(scientist_with, replay, seconds):
    alice = scientist_with(services={"cache_seconds": seconds})
    replay.on(SEARCH, NO_PAPERS)
    for _ in range(2):
        alice.result("literature_search", query="x")
    assert len(replay.requests) == 2


def test_a_strange_reply_is_not_cached(scientist, replay):
    replay.on(SEARCH, "<html>Maintenance</html>", NO_PAPERS)
    scientist.fails("literature_search", query="x")
    assert scientist.result("literature_search", query="x")["total"] == 0


def test_size_caps_and_time_outs(scientist_with, replay):
    alice = scientist_with(services={"max_reply": "100kB"})
    packed = Reply(gzip.compress(b" " * 10**6), 200, {"Content-Encoding": "gzip"})
    replay.on(SEARCH, b" " * 10**6, packed)
    for _ in range(2):
        assert "Europe PMC is over the limit" in alice.fails("literature_search", query="x").message
    answered = threading.Event()
    replay.on(SEARCH, lambda _: answered.wait(30) and HANG_UP)
    alice = scientist_with(services={"timeout_seconds": 0.1, "retries": 0})
    failure = alice.fails("literature_search", query="x")
    answered.set()
    assert (failure.code, failure.message) == ("timed_out", "Europe PMC did not answer in time.")


def test_links_to_the_public_service_stay_on_the_configured_mirror(scientist, replay):
    replay.on("/site/.*", "found")
    with Replay() as public:

        class Mirrored(Endpoint):
            url: str = public.url

        with connect(call_of(scientist), "Mirrored", Mirrored(url=f"{replay.url}/site")) as service:
            assert service.request(f"{public.url}/page/2").text == "found"
    assert ([request.path for request in replay.requests], public.requests) == (
        ["/site/page/2"],
        [],
    )
