"""Input just past each limit of docs/reference/limits.md is refused, with the limit named.

Limits that take a running sandbox, job or download to reach are tested beside their code.
"""

import gzip
import os
import re

import pytest
from gateway_rig import Rig, error_of
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Route
from toy_runs import REGISTERED
from toy_upstream import Toy
from workload import Scientist

from labrack_hpc.server import server as hpc
from labrack_research.server import server as research
from labrack_shared.testing import eventually

pytestmark = pytest.mark.xdist_group("lab")

TOO_MUCH = {
    "session name": ("file_list", {"session": "s" * 101}, "100"),
    "path": ("file_write", {"path": ("d" * 99 + "/") * 20 + "f" * 49, "content": ""}, "2048"),
    "depth": ("file_write", {"path": "d/" * 65 + "f", "content": ""}, "64"),
    "name": ("file_write", {"path": "µ" * 128, "content": ""}, "255"),
    "python": ("run_python", {"code": "#" * 1_000_001}, "1000000"),
    "r": ("run_r", {"code": "#" * 1_000_001}, "1000000"),
    "time": ("run_python", {"code": "1", "timeout_seconds": 21_601}, "21600"),
    "expression": ("calculate", {"expression": "1+" * 500 + "1"}, "1000"),
    "digits": ("calculate", {"expression": "9^9^9"}, "3000"),
    "sql": ("table_query", {"sql": "-" * 100_001, "paths": ["doses.csv"]}, "100000"),
    "tables": (
        "table_query",
        {"sql": "SELECT 1", "paths": [f"{n}.csv" for n in range(101)]},
        "100",
    ),
    "paths": ("document_index", {"paths": ["a"] * 10_001}, "10000"),
    "question": ("document_search", {"query": "q" * 2001}, "2000"),
    **{
        tool: (tool, {"query": "q" * 5001}, "5000")
        for tool in ("uniprot_search", "pubchem_search", "pdb_search", "literature_search")
    },
    **{
        tool: (tool, {name: [f"{n}" for n in range(1, 1002)]}, "1000")
        for tool, name in (
            ("uniprot_get", "accessions"),
            ("alphafold_get", "accessions"),
            ("pubchem_get", "cids"),
            ("pdb_get", "ids"),
        )
    },
    "mapping": (
        "uniprot_map_ids",
        {"ids": [f"G{n}" for n in range(100_001)], "from_db": "Gene_Name", "to_db": "UniProtKB"},
        "100000",
    ),
    "hits": ("blast_search", {"query": "MKV", "database": "nr", "max_hits": 5001}, "5000"),
    "queries": (
        "blast_search",
        {"query": "".join(f">{n}\nMKVLE\n" for n in range(50_001)), "database": "proteins.fasta"},
        "50000",
    ),
    "queries at NCBI": (
        "blast_search",
        {"query": "".join(f">{n}\nMKVLE\n" for n in range(201)), "database": "nr"},
        "200",
    ),
    "residues at NCBI": ("blast_search", {"query": "MKVLE" * 20_001, "database": "nr"}, "100000"),
}


@pytest.fixture(scope="module")
def user(lab):
    return Scientist(lab, "limits", {}).user


def limits_named(failure):
    assert failure.code in ("limit_exceeded", "invalid_input"), failure
    return re.findall(r"\d+", failure.message.replace(",", "")) or [failure.message]


@pytest.mark.parametrize("case", TOO_MUCH)
def test_a_call_past_a_limit_is_refused_and_leaves_no_file(user, case):
    tool, arguments, limit = TOO_MUCH[case]
    before = user.call("file_list", recursive=True)
    assert limit in limits_named(user.fails(tool, **arguments))
    assert user.call("file_list", recursive=True) == before


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("line", "count", "tool", "arguments", "limit"),
    [
        ("1\n", 2_000_002, "plot", {"path": "x.csv.gz", "kind": "histogram", "x": "x"}, "2000000"),
        ("1," * 25_000 + "1\n", 2, "table_preview", {"path": "x.csv.gz"}, "25000"),
        (
            ">a\n" + "MKVLE" * 2000 + "\n",
            10_001,
            "blast_search",
            {"query": "x.fasta.gz", "database": "proteins.fasta"},
            "100000000",
        ),
    ],
    ids=["rows", "columns", "residues"],
)
def test_a_file_past_a_limit_is_refused(user, line, count, tool, arguments, limit):
    text = ("x\n" if tool == "plot" else "") + line * count
    user.put(arguments.get("path") or arguments["query"], gzip.compress(text.encode(), 1))
    assert limit in limits_named(user.fails(tool, **arguments))


@pytest.mark.heavy
def test_a_document_past_the_limit_is_refused(user):
    user.put("long.txt.gz", gzip.compress(b"word " * 6_000_001, 1))
    report = user.raw("document_index", paths=["long.txt.gz"]).structured_content
    assert re.search("30,?000,?000|30 million", str(report)), report


@pytest.mark.heavy
def test_a_pipelines_inputs_past_a_limit_are_refused(serve):
    alice = serve(hpc, pipelines={"registered": [REGISTERED]}).user()
    alice.files.save("long.csv", "s" * 10_000_001)
    alice.files.save("short.csv", "sample,reads,lane\ns1,data/0.txt,1\n")
    for number in range(2):
        alice.files.save(f"data/{number}.txt", "ACGT")
    # Hard links are quick to make, but ext4 allows only 65,000 to one file.
    data = alice.files.root / "data"
    for number in range(2, 100_001):
        os.link(f"{data}/{number % 2}.txt", f"{data}/{number}.txt")
    for params, limit in (
        ({"input": "long.csv"}, "10000000"),
        ({"input": "short.csv", "index": "data"}, "100000"),
    ):
        assert limit in limits_named(alice.fails("pipeline_run", pipeline="toy", params=params))


@pytest.mark.heavy
def test_tools_past_the_limit_are_left_out_and_reported(tmp_path):
    with Rig(tmp_path) as rig:
        toy = Toy(tools=[f"t{number}" for number in range(10_001)], page_size=2500)
        gateway = rig.gateway(mcp_servers=[{"name": "many", "url": rig.serve(toy.app()).url}])
        status = eventually(lambda: (s := gateway.servers()["many"])["tool_count"] and s, 120)
    assert (status["tool_count"], status["skipped"]) == (10_000, ["tools after the first 10000"])


def test_a_page_or_a_download_past_a_limit_is_refused(serve, tmp_path):
    page = HTMLResponse("<p>" + "a" * 1998)
    limits = {"web": {"max_page": 2000, "fetch_seconds": 1e-6}}
    alice = serve(research, **limits, outbound={"allowed_hosts": ["127.0.0.1"]}).user()
    with Rig(tmp_path) as rig:
        url = rig.serve(Starlette(routes=[Route("/a.html", page)])).url + "/a.html"
        assert "limit of 2.0 KB" in alice.fails("web_read", url=url).message
        assert alice.fails("file_fetch", url=url).code == "timed_out"
    assert alice.files.entries() == []


def test_an_image_past_the_limit_is_not_shown(user):
    user.put("large.png", b"\x89PNG\r\n\x1a\n".ljust(600_001))
    assert "too large to show" in user.fails("file_read", path="large.png").message


def test_a_request_past_a_limit_is_refused(lab, user):
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    assert user.http.post("/mcp", content=b" " * (2**22 + 1), headers=headers).status_code == 413
    too_large = user.http.post("/v1/sessions", content=b" " * (16 * 10**6 + 1), headers=headers)
    assert error_of(too_large)[:2] == (413, "limit_exceeded")
    assert (
        "at most 3600 s" in error_of(user.http.post("/v1/sessions", json={"ttl_seconds": 3601}))[2]
    )

    root = lab.user("limits-admin", ["admin"]).http
    tool = {"name": "hook", "type": "http", "endpoint": "http://127.0.0.1:9/", "description": "A."}
    for key, limit in (("name", 60), ("description", 4000)):
        refused = root.post("/v1/admin/tools/register", json=tool | {key: "a" * (limit + 1)})
        assert f"at most {limit} characters" in error_of(refused)[2]
