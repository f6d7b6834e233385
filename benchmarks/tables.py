"""Queries over a tall CSV and a wide one through the gateway, against pandas.read_csv alone.

PYTHONPATH=tests .venv/bin/python benchmarks/tables.py [--megabytes 200]
"""

import argparse
import math
import random
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy
import pandas
import psutil
from benchmark_targets import finish, report
from lab import Lab

HEADER = b"sample,gene,condition,reads,tpm,log2fc,pvalue\n"
SQL = "SELECT condition, count(*), sum(reads), avg(tpm) FROM {} GROUP BY ALL ORDER BY 1"
REPEATS = 3
WIDE_COLUMNS, WIDE_ROWS = 20_000, 200


def synthetic_rows():
    """About 10 MB, which the files repeat."""
    r = random.Random(1)
    return "".join(
        f"S{r.randrange(96):03},ENSG{r.randrange(20_000):011},dose{r.randrange(12)},"
        f"{r.randrange(50_000)},{r.expovariate(0.02):.4f},{r.gauss(0, 2):.6f},{r.random():.3e}\n"
        for _ in range(170_000)
    ).encode()


def fastest(work, repeats):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def peak_memory(server, work):
    """The most that the research server and its workers held together."""
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.02):
            with suppress(psutil.Error):
                family = [server, *server.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return peak


def measure(lab, user, name, rows, copies):
    user.put(f"{name}.csv", iter([HEADER, *[rows] * copies]))

    def query():
        return user.result("table_query", sql=SQL.format(name), paths=[f"{name}.csv"])["rows"]

    seconds, groups = fastest(query, REPEATS)
    memory = peak_memory(lab.servers()["research"], query)
    print(f"{len(rows) * copies / 1e6:5.0f} MB: {seconds:.2f} s, {memory / 1e6:.0f} MB of memory")
    return seconds, memory, groups


def expression_matrix(kind, seed):
    r = numpy.random.default_rng(seed)
    levels = r.lognormal(2, 2, WIDE_COLUMNS - 1)
    lines = [",".join(["sample", *(f"g{gene}" for gene in range(1, WIDE_COLUMNS))])]
    for sample in range(WIDE_ROWS):
        if kind == "counts":
            cells = map(str, r.poisson(levels).tolist())
        else:
            cells = map("{:.3f}".format, (levels * r.lognormal(size=len(levels))).tolist())
        lines.append(",".join([f"S{sample}", *cells]))
    return "\n".join([*lines, ""]).encode()


def measure_wide(lab, user, folder, kind):
    """Each query is the first on its file. The last is only watched for memory, which slows it."""
    ours, theirs = [], []
    for seed in range(REPEATS + 1):
        name = f"{kind}{seed}"
        user.put(f"{name}.csv", expression_matrix(kind, seed))
        sql = f"SELECT sum(g1500) FROM {name}"
        query = partial(user.result, "table_query", sql=sql, paths=[f"{name}.csv"])
        if seed == REPEATS:
            memory = peak_memory(lab.servers()["research"], query)
            break
        seconds, reply = fastest(query, 1)
        (file,) = Path(folder).glob(f"data/uploaded_files/*/{name}.csv")
        baseline, frame = fastest(partial(pandas.read_csv, file), 1)
        assert math.isclose(reply["rows"][0][0], frame["g1500"].sum(), rel_tol=1e-12)
        ours.append(seconds)
        theirs.append(baseline)
    seconds, baseline = min(ours), min(theirs)
    print(f"wide, {kind}: {seconds:.2f} s; pandas.read_csv alone: {baseline:.2f} s")
    return {
        f"wide, {kind}: {seconds / baseline:.2f} of pandas' time (target 1)": seconds <= baseline,
        f"wide, {kind}, within 1 GB: {memory / 1e6:.0f} MB": memory <= 1e9,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    rows = synthetic_rows()
    copies = math.ceil(parser.parse_args().megabytes * 1e6 / len(rows))
    with (
        tempfile.TemporaryDirectory() as folder,
        Lab(folder, {"documents": {"model": "none"}}) as lab,
    ):
        user = lab.user()
        wide = measure_wide(lab, user, folder, "counts")
        wide |= measure_wide(lab, user, folder, "decimals")
        seconds, memory, groups = measure(lab, user, "once", rows, copies)
        (file,) = Path(folder).glob("data/uploaded_files/*/once.csv")
        baseline, frame = fastest(lambda: pandas.read_csv(file), REPEATS)
        expected = frame.groupby("condition")["reads"].agg(["size", "sum"]).reset_index()
        assert [group[:3] for group in groups] == expected.to_numpy().tolist()
        del frame
        tenfold, tenfold_memory, more = measure(lab, user, "tenfold", rows, 10 * copies)
        assert [group[2] for group in more] == [10 * group[2] for group in groups]
    print(f"pandas.read_csv alone: {baseline:.2f} s")
    targets = {
        f"faster than pandas: {seconds / baseline:.2f} of its time": seconds < baseline,
        f"within 1 GB: {memory / 1e6:.0f} MB": memory <= 1e9,
        f"ten times the file: {tenfold / seconds:.1f} times the time": tenfold <= 10 * seconds,
        f"and {tenfold_memory / memory:.1f} times the memory": tenfold_memory <= 10 * memory,
        **wide,
    }
    for target, met in targets.items():
        report(target, met)


if __name__ == "__main__":
    main()
    finish()
