"""Annotating 200 proteins into one table in one call, and what a call from code costs.

    PYTHONPATH=tests:servers/research/tests .venv/bin/python benchmarks/tools_from_code.py

UniProt is a test double on loopback, with synthetic entries. The rest is a real `labrack up`.
"""

import csv
import statistics
import tempfile
import time

from benchmark_targets import finish, report
from lab import Lab
from service_replay import Replay
from synthetic_services import accessions, entry, lab_settings, sequence_of, serve_entries

from labrack_shared.replies import size_of

PROTEINS = 200
TARGET_BYTES = 2000
CALLS = 200

ANNOTATE = """
import pandas as pd
from labrack import tools

found = tools.uniprot_get(accessions=open("ids.txt").read().split())
table = pd.DataFrame(found["entries"])
table = table[["accession", "gene", "protein", "organism", "length", "function", "sequence"]]
table.to_csv("annotated.csv", index=False)
print(len(table), "proteins,", len(found["failures"]), "failures, release", found["release"])
"""
TIME_CALLS = f"""
import statistics, timeit
statistics.median(timeit.repeat(tools.job_list, number=1, repeat={CALLS}))
"""


def seconds_of(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main():
    ids = accessions(PROTEINS)
    with tempfile.TemporaryDirectory() as folder, Replay() as replay:
        serve_entries(replay, map(entry, ids))
        config, env = lab_settings(replay)
        with Lab(folder, config, env=env) as lab:
            alice = lab.user()
            alice.put("ids.txt", "\n".join(ids))
            began = time.perf_counter()
            reply = alice.call("run_python", code=ANNOTATE)
            seconds = time.perf_counter() - began
            table = alice.get("annotated.csv")
            nested = float(alice.result("run_python", code=TIME_CALLS)["value"])
            direct = statistics.median(
                seconds_of(lambda: alice.call("job_list")) for _ in range(CALLS)
            )
    rows = list(csv.DictReader(table.decode().splitlines()))
    assert [row["sequence"] for row in rows] == list(map(sequence_of, ids))
    assert replay.problems == []
    print(
        f"{len(rows)} synthetic proteins in one call: {seconds:.1f} s, interpreter's start included"
    )
    print(f"  the table: {len(table):,} bytes")
    size = size_of(reply)
    report(f"returned to the model: {size} bytes (target {TARGET_BYTES})", size < TARGET_BYTES)
    print(f"A small call, median of {CALLS}: {1000 * nested:.1f} ms from code,", end=" ")
    print(f"{1000 * direct:.1f} ms from an MCP client (ratio {nested / direct:.2f})")


if __name__ == "__main__":
    main()
    finish()
