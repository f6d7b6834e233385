"""Document search on SciFact (Wadden et al. 2020), through the gateway and the real tools.

    LABRACK_TEST_DATA=FOLDER PYTHONPATH=tests .venv/bin/python benchmarks/documents.py

FOLDER/data/scifact holds corpus.jsonl.gz and queries.jsonl. Embedding takes five to nine
CPU-minutes, and is cancelled on the way to measure the search with a part of the vectors.
`--folder` keeps the lab, so that a second run embeds nothing and measures the whole index alone.
`--no-vectors` stops after timing the keyword index.
"""

import argparse
import gzip
import json
import math
import os
import re
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import psutil
from benchmark_targets import finish, report
from lab import Lab

MODES = ("keyword", "semantic", "hybrid")
FRACTIONS = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
SYMBOLS = 100


def ndcg(ranked, relevant):
    gain = sum(1 / math.log2(at + 2) for at, found in enumerate(ranked[:10]) if found in relevant)
    return gain / sum(1 / math.log2(at + 2) for at in range(min(10, len(relevant))))


def plain_fts5(abstracts, queries):
    """The baseline that shares no code with labrack: any of the query's words, Porter-stemmed."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE a USING fts5(id UNINDEXED, text, tokenize=porter)")
        db.executemany("INSERT INTO a VALUES (?, ?)", abstracts.items())
        for query in queries:
            words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query["text"]))
            rows = db.execute("SELECT id FROM a WHERE a MATCH ? ORDER BY rank LIMIT 10", (words,))
            yield ndcg([found for (found,) in rows], query["relevant"])


def symbol_queries(abstracts):
    """Words such as STAT5 that two to five abstracts hold; just those count as relevant."""
    holders, symbols = defaultdict(set), set()
    for name, text in abstracts.items():
        symbols.update(re.findall(r"\b[A-Z]{2,}\d+\b", text))
        for word in re.findall(r"\w+", text.upper()):
            holders[word].add(name)
    rare = [symbol for symbol in sorted(symbols) if 2 <= len(holders[symbol]) <= 5]
    spread = rare[:: max(1, len(rare) // SYMBOLS)][:SYMBOLS]
    return [{"text": symbol, "relevant": holders[symbol]} for symbol in spread]


def cpu_seconds(lab):
    processes = [psutil.Process(lab.process.pid), *lab.servers().values()]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def run_queries(lab, queries, mode, notes=0):
    """Mean nDCG@10, the seconds of each search, and labrack's CPU seconds for a search."""
    user, scores, seconds = lab.user(), [], []
    user.result("document_search", query="warm up", mode=mode)
    cpu_before = cpu_seconds(lab)
    for query in queries:
        began = time.perf_counter()
        reply = user.call("document_search", query=query["text"], limit=10, mode=mode)
        seconds.append(time.perf_counter() - began)
        assert (reply["mode"], len(reply["notes"])) == (mode, notes), reply
        assert "truncated" not in reply, reply
        ranked = list(dict.fromkeys(Path(hit["path"]).stem for hit in reply["hits"]))
        scores.append(ndcg(ranked, query["relevant"]))
    return statistics.mean(scores), seconds, (cpu_seconds(lab) - cpu_before) / len(queries)


def embed(lab, leave):
    """Embed until at most `leave` passages lack vectors. Returns how many do."""
    user = lab.user()
    vectors = user.result("document_index", paths=["scifact"])["vectors"]
    if not (job := vectors.get("job_id")):
        assert vectors["state"] == "ready", vectors
        return 0
    while (status := user.call("job_status", job_id=job))["state"] in ("queued", "running"):
        progress = status.get("progress") or {}
        if leave and progress.get("total") and progress["total"] - progress["done"] <= leave:
            user.call("job_cancel", job_id=job)
        time.sleep(0.5)
    assert status["state"] in ("succeeded", "cancelled"), status
    notes = " ".join(user.call("document_search", query="homocysteine")["notes"])
    counts = re.search(r"(\d+) of (\d+) passages have vectors", notes)
    return int(counts[2]) - int(counts[1]) if counts else 0


def while_embedding(lab, queries, passages, pending):
    """nDCG@10 of the default search at each of FRACTIONS that is still ahead."""
    for fraction in FRACTIONS:
        leave = round(passages * (1 - fraction))
        if pending > leave and (pending := embed(lab, leave)):
            score, *_ = run_queries(lab, queries, "hybrid", notes=1)
            print(f"{1 - pending / passages:4.0%} embedded: hybrid nDCG@10 {score:.4f}", flush=True)
            yield score


def index(user, abstracts):
    """Seconds until the abstracts are searchable by keyword, and the reply of document_index."""
    if not user.call("file_list").get("entries"):
        for name, text in abstracts.items():
            user.put(f"scifact/{name}.txt", text.encode())
    began = time.perf_counter()
    indexed = user.result("document_index", paths=["scifact"])
    assert user.call("document_search", query="homocysteine", mode="keyword")["hits"]
    assert indexed["files"] == len(abstracts) and not indexed["failed"], indexed
    return time.perf_counter() - began, indexed


def measure(data, folder, with_vectors):
    with gzip.open(data / "corpus.jsonl.gz", "rt") as lines:
        abstracts = {d["_id"]: f"{d['title']}\n{d['text']}" for d in map(json.loads, lines)}
    queries = list(map(json.loads, (data / "queries.jsonl").read_text().splitlines()))
    with Lab(folder, {"documents": {} if with_vectors else {"model": "none"}}) as lab:
        user = lab.user()
        searchable, indexed = index(user, abstracts)
        print(f"{indexed['indexed']} abstracts read, {indexed['unchanged']} unchanged")
        print(f"searchable by keyword after {searchable:.1f} s (target: 30 s)", flush=True)
        is_fresh = not indexed["unchanged"]
        indexing = {"keyword-searchable within 30 s": searchable <= 30} if is_fresh else {}
        if not with_vectors:
            return indexing
        pending = indexed["vectors"].get("pending", 0)
        partial = list(while_embedding(lab, queries, indexed["passages"], pending))
        embed(lab, leave=0)
        results = {mode: run_queries(lab, queries, mode) for mode in MODES}
        symbols = symbol_queries(abstracts)
        by_symbol, *_ = run_queries(lab, symbols, "hybrid")
    baseline = statistics.mean(plain_fts5(abstracts, queries))
    print(f"{'plain FTS5':10} nDCG@10 {baseline:.4f} on {len(queries)} queries")
    for mode, (score, seconds, cpu) in results.items():
        median, slow = statistics.median(seconds), statistics.quantiles(seconds, n=20)[-1]
        times = f"median {median * 1e3:.0f} ms, p95 {slow * 1e3:.0f} ms, CPU {cpu * 1e3:.0f} ms"
        print(f"{mode:10} nDCG@10 {score:.4f}, {times}")
    print(f"{'hybrid':10} nDCG@10 {by_symbol:.4f} on {len(symbols)} rare symbols")
    score, seconds, _ = results["hybrid"]
    targets = {
        "hybrid above each alone": score > max(baseline, *(results[m][0] for m in MODES[:2])),
        "nDCG@10 at least 0.75": score >= 0.75,
        "median search within 300 ms": statistics.median(seconds) <= 0.3,
    }
    if partial:
        targets["no worse than keywords while embedding"] = min(partial) >= results["keyword"][0]
    return targets | indexing


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--no-vectors", action="store_true")
    options = parser.parse_args()
    if not (reference := os.environ.get("LABRACK_TEST_DATA")):
        sys.exit("Set LABRACK_TEST_DATA to the folder that holds data/scifact.")
    data = Path(reference) / "data" / "scifact"
    with tempfile.TemporaryDirectory() as folder:
        targets = measure(data, options.folder or folder, not options.no_vectors)
    for target, met in targets.items():
        report(target, met)


if __name__ == "__main__":
    main()
    finish()
