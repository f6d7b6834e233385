"""`tool_search` over a large catalogue, beside plain full-text search of the same tools.

It needs LABRACK_TEST_DATA, for ToolUniverse's tools and the model-labelled queries. A test double
lists those tools, and runs none.
"""

import gzip
import json
import os
import re
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from anyio.from_thread import start_blocking_portal
from benchmark_targets import finish, report
from gateway_rig import Served
from lab import Lab
from toy_upstream import Toy

from labrack_shared.protocol.listening import listen

ROUNDS = 10
DESCRIPTION = (
    "ToolUniverse, with biomedical and chemical databases, drug labels, trials and calculators"
)


def plain_search(tools):
    """FTS5 with Porter's stemmer, and names split into words and weighted three times."""
    db = sqlite3.connect(":memory:")
    db.execute("CREATE VIRTUAL TABLE tools USING fts5(words, description, tokenize='porter')")
    words = [re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", " ", tool["name"]) for tool in tools]
    rows = zip(words, (tool["description"] for tool in tools), strict=True)
    db.executemany("INSERT INTO tools VALUES (?, ?)", rows)

    def search(query):
        match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query))
        best = db.execute("SELECT rowid FROM tools(?) ORDER BY bm25(tools, 3) LIMIT 5", (match,))
        return [tools[row - 1]["name"] for (row,) in best]

    return search


def timed(work):
    began = time.perf_counter()
    result = work()
    return result, 1000 * (time.perf_counter() - began)


def measure(lab, tools, queries):
    alice = lab.user()
    listed = [t.model_dump(by_alias=True, exclude_none=True) for t in alice.tools().values()]
    size = len(json.dumps(listed)) / 1000
    report(f"the list: {len(listed)} tools, {size:.1f} KB (target 40)", size <= 40)

    def search(query):
        hits = alice.call("tool_search", query=query)["tools"]
        return [hit["name"].removeprefix("tu_") for hit in hits]

    print(f"a search straight after the first list: {timed(lambda: search('gene'))[1]:.0f} ms")
    for name, rank in (("plain FTS5", plain_search(tools)), ("tool_search", search)):
        right = sum(each["tool"] in rank(each["query"]) for each in queries)
        found = f"{name}: the right tool in the top five for {right} of {len(queries)} (target 19)"
        report(found, right >= 19 if rank is search else None)

    searches, calls = [], []
    for each in queries * ROUNDS:
        searches.append(timed(lambda each=each: search(each["query"]))[1])
        calls.append(timed(lambda: alice.call("calculate", expression="1"))[1])
    median, p95 = statistics.median(searches), statistics.quantiles(searches, n=20)[-1]
    ratio = median / statistics.median(calls)
    speed = f"a search: {median:.1f} ms, 95% within {p95:.1f} (target 20); {ratio:.1f} of calculate"
    report(speed, p95 <= 20)

    for _ in range(ROUNDS):
        lab.user("root", ["admin"]).http.post("/v1/admin/tools/refresh").raise_for_status()
        search("gene")
        yield psutil.Process(lab.process.pid).memory_info().rss / 10**6


def main():
    folder = Path(os.environ["LABRACK_TEST_DATA"], "data/catalogue")
    tools = json.loads(gzip.decompress((folder / "tools.json.gz").read_bytes()))
    queries = list(map(json.loads, (folder / "queries.jsonl").read_text().splitlines()))
    toy = Toy(tools=tools, page_size=len(tools))
    with (
        tempfile.TemporaryDirectory() as data,
        start_blocking_portal() as portal,
        Served(portal, toy.app(), listen("127.0.0.1", 0)) as served,
        Lab(data, {"outbound": {"allowed_hosts": ["127.0.0.1"]}}) as lab,
    ):
        server = {"name": "tu", "type": "mcp", "endpoint": served.url}
        server |= {"allowed_groups": ["scientists"], "description": DESCRIPTION}
        admin = lab.user("root", ["admin"]).http
        count = admin.post("/v1/admin/tools/register", json=server).json()["tool_count"]
        print(f"{count} of {len(tools)} tools are served")
        most = max(measure(lab, tools, queries))
        report(f"the gateway: {most:.0f} MB over {ROUNDS} refreshes (target 170)", most <= 170)


if __name__ == "__main__":
    main()
    finish()
